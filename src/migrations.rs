//! The SQL migrations, compiled into the binary.

use anyhow::{bail, ensure};
use sqlx::{
    SqlSafeStr,
    migrate::{Migration, MigrationType, Migrator},
};

macro_rules! files {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../migrations/", $name, ".sql")))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "0001_tenancy",
    "0002_memories",
    "0003_outbox",
    "0004_life_cycle",
    "0005_vector_index",
    "0007_conflicts",
    "0008_feedback",
    "0009_reembed",
    "0020_audit",
    "0030_erasure",
    "0040_privacy",
    "0050_operators",
    "0098_expected_protection",
    "0099_jobs",
];

/// Every migration, oldest first.
pub fn migrator() -> Migrator {
    let migration = |&(name, sql): &(&'static str, &'static str)| {
        let (version, subject) = name
            .split_once('_')
            .expect("a migration is named VERSION_subject");
        let version = version.parse().expect("a migration's version is a number");
        Migration::new(
            version,
            subject.into(),
            MigrationType::Simple,
            sql.into_sql_str(),
            false,
        )
    };
    Migrator::with_migrations(FILES.iter().map(migration).collect())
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
    #[test]
    fn a_migration_starts_the_rescan_for_this_detector() {
        let call = format!("CALL rescan_every_org({});", crate::pii::VERSION);
        assert!(super::FILES.iter().any(|(_, sql)| sql.contains(&call)));
    }

    #[test]
    fn every_file_in_the_folder_is_listed() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations")).unwrap();
        let mut found: Vec<_> = folder
            .map(|file| file.unwrap().file_name().into_string().unwrap())
            .collect();
        found.sort();
        assert_eq!(
            found,
            super::FILES
                .iter()
                .map(|(name, _)| format!("{name}.sql"))
                .collect::<Vec<_>>()
        );
    }
}
