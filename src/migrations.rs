//! The SQL migrations, compiled into the binary.

use anyhow::{bail, ensure};
use include_dir::{Dir, File, include_dir};
use sqlx::{
    SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

/// Not `sqlx::migrate!`, which compiles sqlx and its TLS library a second time, for the macro.
static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/migrations");

/// Every migration, oldest first.
pub fn migrator() -> Migrator {
    let migration = |file: &'static File| {
        let (version, subject) = file.path().file_stem()?.to_str()?.split_once('_')?;
        Some(Migration::new(
            version.parse().ok()?,
            subject.into(),
            MigrationType::Simple,
            file.contents_utf8()?.into_sql_str(),
            false,
        ))
    };
    let all: Option<_> = FILES.files().map(migration).collect();
    Migrator::with_migrations(all.expect("each migration is named VERSION_subject.sql"))
}

/// Fails unless every migration of this build has been applied as it is here. Later ones may have
/// been too, which is how a rolling upgrade looks to the gateways that are still to be replaced.
pub fn check_applied(applied: &[(i64, Vec<u8>)]) -> anyhow::Result<()> {
    for wanted in migrator().iter() {
        let Some((version, checksum)) = applied
            .iter()
            .find(|(version, _)| *version == wanted.version)
        else {
            bail!(
                "this database lacks migration {} ({}); run `memward migrate`",
                wanted.version,
                wanted.description
            );
        };
        ensure!(
            **checksum == *wanted.checksum,
            "migration {version} in this database is not the one in this build of memward"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::migrator;

    /// Each released migration, with the start of its SHA-384. A release adds its own here.
    const RELEASED: [(i64, &str); 14] = [
        (1, "d2f9132ef5ae7461"),
        (2, "f0e1d1d718b606f3"),
        (3, "74b1a0f0221b551e"),
        (4, "4935c1daa0f1d123"),
        (5, "22e3cf49f59f05dd"),
        (7, "1f47edc7ed211922"),
        (8, "dc44c7c4f99694be"),
        (9, "fc8afe728d19fa12"),
        (20, "1dbc0014125bd3ca"),
        (30, "74ef224c092870c9"),
        (40, "55b87263eac4391c"),
        (50, "181b2ab803bd8433"),
        (98, "c6a3e16cbede34a6"),
        (99, "7575d34d3c4d62d4"),
    ];

    /// A database refuses a file that has changed, and would run one put between two others last.
    #[test]
    fn released_migrations_never_change_and_new_ones_follow_them() {
        let migrator = migrator();
        let found = migrator.iter().take(RELEASED.len());
        let found: Vec<_> = found
            .map(|it| (it.version, hex::encode(&it.checksum[..8])))
            .collect();
        assert_eq!(found, RELEASED.map(|(version, sum)| (version, sum.into())));
    }
}
