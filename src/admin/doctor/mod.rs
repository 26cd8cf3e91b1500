//! Checks that a deployment keeps its tenants apart. It changes nothing.

use crate::tenant::{SecretKeys, protection::Flaw};
mod exposure;
mod postgres;
mod redis;

/// Makes every check, and returns how many failed. `tell` is given each finding as it is made.
pub async fn check(
    database_url: &str,
    redis_url: Option<&str>,
    keys: Option<&SecretKeys>,
    tell: fn(Finding),
) -> usize {
    let mut report = Report { tell, failures: 0 };
    if let Err(error) = postgres::check(database_url, keys, &mut report).await {
        report.fail(
            &format!("Postgres could not be checked: {error:#}"),
            "mend anything above, check MEMWARD_DATABASE_URL and that it names the primary, and run this again",
        );
    }
    match redis_url {
        None => report.warn("Redis was not checked", "set MEMWARD_REDIS_URL"),
        Some(url) => match redis::check(url, &report).await {
            Ok(()) => report.pass("Redis takes every command that the gateway sends"),
            Err(error) => report.fail(
                &format!("Redis cannot be used: {error:#}"),
                "check MEMWARD_REDIS_URL, and that it names a running primary and a user with those rights; for a private CA add ?sslrootcert=FILE",
            ),
        },
    }

    report.failures
}

/// The outcome of one check. A problem comes with how to mend it.
pub enum Finding<'a> {
    Pass(&'a str),
    Warning(&'a str, &'a str),
    Failure(&'a str, &'a str),
}

struct Report {
    tell: fn(Finding),
    failures: usize,
}

impl Report {
    fn pass(&self, what: &str) {
        (self.tell)(Finding::Pass(what));
    }

    fn warn(&self, problem: &str, mend: &str) {
        (self.tell)(Finding::Warning(problem, mend));
    }

    /// A statement is printed so that it can be pasted.
    fn flaw(&mut self, flaw: &Flaw) {
        let end = if flaw.mend.starts_with(char::is_uppercase) {
            ";"
        } else {
            ""
        };
        self.fail(&flaw.problem, &format!("{}{end}", flaw.mend));
    }

    fn fail(&mut self, problem: &str, mend: &str) {
        self.failures += 1;
        (self.tell)(Finding::Failure(problem, mend));
    }
}
