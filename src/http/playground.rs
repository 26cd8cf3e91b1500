//! `/playground`: the console that `build.rs` embedded, or else the stock GraphiQL page.
//!
//! Neither holds any data, so neither needs a credential.

use std::sync::LazyLock;

use async_graphql::http::GraphiQLSource;
use axum::{
    Router,
    extract::Path,
    http::{StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
    routing::get,
};

use crate::tenant::random_bytes;

/// The built files by name. Empty when the build had no npm.
const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/playground.rs"));
/// Stands in a page for the nonce that each response gets.
const NONCE: &str = "__CSP_NONCE__";

/// Runs before the stock page's own scripts. It takes the key out of the address, and keeps
/// GraphiQL, whose history records headers, out of localStorage.
const STOCK_SETUP: &str = r#"<script>
      const [key] = new URLSearchParams(location.hash.slice(1)).getAll("key");
      history.replaceState(null, "", location.pathname);
      window.__webpack_nonce__ = document.currentScript.nonce;
      const signedIn = { authorization: `Bearer ${key ?? "YOUR_KEY"}` };
      const memwardProps = {
        defaultHeaders: JSON.stringify(signedIn, null, 2),
        defaultQuery: "{\n  viewer {\n    org {\n      name\n    }\n  }\n}\n",
        storage: { length: 0, getItem: () => null, setItem() {}, removeItem() {}, clear() {} },
      };
    </script>
    <style>"#;

struct Page {
    html: String,
    /// Whether its scripts come from the gateway.
    is_built: bool,
}

static PAGE: LazyLock<Page> = LazyLock::new(|| match file("index.html") {
    Some(html) => Page {
        html: String::from_utf8_lossy(html).into(),
        is_built: true,
    },
    None => Page::stock(),
});

impl Page {
    fn stock() -> Self {
        let page = GraphiQLSource::build()
            .title("memward")
            .endpoint("/graphql")
            .subscription_endpoint("/graphql")
            .finish();
        let lines: Vec<_> = (page.lines())
            .filter(|line| !line.contains(r#"rel="icon""#) && !line.contains(r#""referrer""#))
            .collect();
        let mut html = lines
            .join("\n")
            .replacen("<style>", STOCK_SETUP, 1)
            .replacen("fetcher:", "...memwardProps, fetcher:", 1)
            // GraphiQL asks for the schema before its editor of headers exists.
            .replacen("fetch: ", "headers: signedIn, fetch: ", 1);
        for tag in ["<script", "<style", "<link"] {
            html = html.replace(tag, &format!(r#"{tag} nonce="{NONCE}""#));
        }
        Self {
            html,
            is_built: false,
        }
    }

    fn respond(&self) -> Response {
        let nonce = hex::encode(random_bytes::<16>());
        let marked = format!("'nonce-{nonce}'");
        let (scripts, fonts) = match self.is_built {
            true => ("'self'", "'none'"),
            false => (marked.as_str(), "data:"),
        };
        // GraphiQL's dialogs add a style element, which is why styles take the nonce on both pages.
        let policy = format!(
            "default-src 'none'; script-src {scripts}; style-src 'self' {marked}; font-src {fonts}; \
             img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
             frame-ancestors 'none'"
        );
        let headers = [
            (header::CONTENT_SECURITY_POLICY, policy.as_str()),
            (header::CACHE_CONTROL, "no-store"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        (headers, Html(self.html.replace(NONCE, &nonce))).into_response()
    }
}

/// The page and its assets.
pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new()
        .route("/playground", get(async || PAGE.respond()))
        .route("/playground/", get(Redirect::permanent("/playground")))
        .route("/playground/{name}", get(asset))
}

fn file(name: &str) -> Option<&'static [u8]> {
    let found = FILES.iter().find(|(known, _)| *known == name);
    found.map(|(_, bytes)| *bytes)
}

async fn asset(Path(name): Path<String>) -> Response {
    // No type is listed for the page itself, so it is never served without its policy.
    let content_type = match name.rsplit('.').next() {
        Some("js") => Some("text/javascript; charset=utf-8"),
        Some("css") => Some("text/css; charset=utf-8"),
        Some("svg") => Some("image/svg+xml"),
        _ => None,
    };
    let Some((content_type, bytes)) = content_type.zip(file(&name)) else {
        return (StatusCode::NOT_FOUND, "no such file\n").into_response();
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        // Each name holds a hash of the content.
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, bytes).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stock_page_is_set_up_before_any_outside_script_runs() {
        let html = Page::stock().html;
        let place = |text| html.find(text).unwrap_or_else(|| panic!("no {text}"));
        assert!(place("history.replaceState") < place("src=\"https:"));
        assert!(place("const memwardProps") < place("...memwardProps"));
        assert!(place("createFetcher") < place("headers: signedIn"));
        assert_eq!(
            html.matches("<script").count(),
            html.matches(&format!("<script nonce=\"{NONCE}\"")).count()
        );
    }
}
