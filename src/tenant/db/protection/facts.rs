//! What the catalogue says now, and what it said when the migrations had just run.

use sqlx::AssertSqlSafe;
use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use sqlx::PgConnection;

/// The kind of a fact about another role's access. Its statement is the one that ends it.
pub(super) const WAY_IN: &str = "way in";

/// Statements, by the kind, table and name of what they make.
pub struct Facts(pub(super) BTreeMap<(String, String, String), String>);

impl Facts {
    /// Reads the catalogue. Must run inside a transaction.
    pub async fn current(tx: &mut PgConnection) -> sqlx::Result<Self> {
        // Postgres prints a name with or without its schema according to the search path.
        let path: String = sqlx::query_scalar("SELECT current_setting('search_path')")
            .fetch_one(&mut *tx)
            .await?;
        sqlx::query("SELECT set_config('search_path', relnamespace::regnamespace::text, true) FROM pg_class WHERE oid = to_regclass('orgs')")
            .execute(&mut *tx).await?;
        let facts = Self::read(tx, include_str!("facts.sql")).await?;
        sqlx::query("SELECT set_config('search_path', $1, true)")
            .bind(path)
            .execute(tx)
            .await?;
        Ok(facts)
    }

    pub(super) async fn expected(tx: &mut PgConnection) -> sqlx::Result<Self> {
        Self::read(
            tx,
            "SELECT kind, relation, name, definition FROM expected_protection",
        )
        .await
    }

    pub(super) fn has_function(&self, signature: &str) -> bool {
        self.0
            .contains_key(&("function".into(), String::new(), signature.into()))
    }

    async fn read(tx: &mut PgConnection, query: &'static str) -> sqlx::Result<Self> {
        let rows: Vec<(String, String, String, String)> =
            sqlx::query_as(query).fetch_all(tx).await?;
        Ok(Self(
            rows.into_iter()
                .map(|(kind, table, name, sql)| ((kind, table, name), sql))
                .collect(),
        ))
    }

    /// Records what has changed since these facts were read, in the migrations' own transaction.
    /// The rest of the record stays, so that migrating never approves of an earlier tampering. What
    /// the database's default privileges have given other roles on the new objects is taken back.
    pub async fn record_changes(self, tx: &mut PgConnection) -> sqlx::Result<()> {
        let mut after = Self::current(tx).await?;
        // Roles are the cluster's, and no migration changes them.
        after
            .0
            .retain(|(kind, table, _), _| kind != WAY_IN || !table.is_empty());
        for (kind, table, name) in self
            .0
            .keys()
            .filter(|key| key.0 != WAY_IN && !after.0.contains_key(key))
        {
            sqlx::query(
                "DELETE FROM expected_protection WHERE (kind, relation, name) = ($1, $2, $3)",
            )
            .bind(kind)
            .bind(table)
            .bind(name)
            .execute(&mut *tx)
            .await?;
        }
        for (key @ (kind, table, name), sql) in &after.0 {
            if self.0.get(key) == Some(sql) {
                continue;
            }
            if kind == WAY_IN {
                sqlx::raw_sql(AssertSqlSafe(sql.as_str()))
                    .execute(&mut *tx)
                    .await?;
            } else {
                sqlx::query("INSERT INTO expected_protection VALUES ($1, $2, $3, $4) ON CONFLICT (kind, relation, name) DO UPDATE SET definition = $4")
                    .bind(kind).bind(table).bind(name).bind(sql).execute(&mut *tx).await?;
            }
        }
        Ok(())
    }
}

/// A statement's tokens, less what differs when Postgres reads its own output back or another
/// version prints it: spacing, column labels, and brackets that do not bear on the logic.
pub(super) fn essence(sql: &str) -> Vec<&str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"'[^']*'|\bAS (?:[a-z_][a-z_0-9]*|"[^"]*")|"[^"]*"|\w+|\S"#)
            .expect("the pattern is valid")
    });
    let mut tokens = Vec::new();
    // Where each open bracket began, and the last word directly inside it that makes it matter.
    let mut open: Vec<(usize, Option<&str>)> = Vec::new();
    let mut rest = TOKEN.find_iter(sql).map(|found| found.as_str()).peekable();
    while let Some(token) = rest.next() {
        match token {
            "(" => open.push((tokens.len(), None)),
            ")" => {
                // `(a OR b) OR c` is read back as `a OR b OR c`.
                if let Some((start, Some(word))) = open.pop()
                    && !(word == "OR" && rest.peek() == Some(&"OR"))
                {
                    tokens.insert(start, "(");
                    tokens.push(")");
                }
            }
            label if label.starts_with("AS ") => {}
            _ => {
                if let Some((_, word)) = open.last_mut()
                    && matches!(token, "OR" | "NOT" | "IS" | "SELECT")
                {
                    *word = Some(token);
                }
                tokens.push(token);
            }
        }
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::essence;

    #[test]
    fn printing_does_not_count_but_logic_does() {
        assert_eq!(
            essence("(((a >= 1) AND (a <= 2)) AND ( SELECT true AS bool\n FROM m))"),
            essence("((a >= 1) AND (a <= 2) AND (SELECT true FROM m))")
        );
        assert_eq!(
            essence("((a OR (b IS NULL)) OR c)"),
            essence("(a OR (b IS NULL) OR c)")
        );
        for (one, other) in [
            ("(a AND (b OR c))", "((a AND b) OR c)"),
            ("(NOT (a AND b))", "((NOT a) AND b)"),
            ("(a = 'x y')", "(a = 'x  y')"),
            ("AS PERMISSIVE", "AS RESTRICTIVE"),
        ] {
            assert_ne!(essence(one), essence(other));
        }
    }
}
