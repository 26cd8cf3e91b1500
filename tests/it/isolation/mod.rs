//! The isolation matrix of `docs/security.md`. Each test is named after its row.

/// Runs each row with an unprivileged login, and again with a superuser's, which is ISO-4.1.
macro_rules! matrix {
    ($($row:ident),* $(,)?) => {
        mod unprivileged {
            $(#[tokio::test]
            async fn $row() {
                super::$row($crate::support::App::start().await).await;
            })*
        }

        mod iso_4_1_as_superuser {
            use $crate::support::{App, Login, Options};

            $(#[tokio::test]
            async fn $row() {
                super::$row(App::with(Options { login: Login::Superuser, ..Options::default() }).await).await;
            })*
        }
    };
}

mod bindings;
mod cases;
mod connections;
mod database;
mod escalations;
mod every_field;
mod faces;
mod model;
mod orgs;
mod scopes;
mod withheld;
