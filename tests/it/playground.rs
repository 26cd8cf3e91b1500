//! What `/playground` serves. `playground/e2e` drives it in a browser.

use regex::Regex;

use crate::support::App;

fn header<'a>(response: &'a reqwest::Response, name: &str) -> &'a str {
    response.headers()[name].to_str().unwrap()
}

async fn get(app_url: &str, path: &str) -> reqwest::Response {
    let url = reqwest::Url::parse(app_url).unwrap().join(path).unwrap();
    reqwest::get(url).await.unwrap()
}

#[tokio::test]
async fn the_page_needs_no_key_and_has_a_strict_policy_with_a_fresh_nonce() {
    let app = App::start().await;
    let url = app.listen().await;
    let mut nonces = Vec::new();
    let nonce_rule = Regex::new("'nonce-(\\w{32})'").unwrap();
    for path in ["/playground", "/playground/"] {
        let page = get(&url, path).await;
        assert_eq!(page.status(), 200);
        assert_eq!(header(&page, "cache-control"), "no-store");
        let policy = header(&page, "content-security-policy").to_owned();
        for rule in [
            "default-src 'none'",
            "connect-src 'self';",
            "frame-ancestors 'none'",
        ] {
            assert!(policy.contains(rule), "{policy}");
        }
        assert!(!policy.contains("unsafe"), "{policy}");
        let nonce = nonce_rule.captures(&policy);
        let nonce = nonce.unwrap()[1].to_owned();
        let html = page.text().await.unwrap();
        assert!(html.contains(&format!("nonce=\"{nonce}\"")), "{html}");
        nonces.push(nonce);
    }
    assert_ne!(nonces[0], nonces[1]);
}

#[tokio::test]
async fn the_page_is_either_the_stock_one_or_loads_only_files_that_the_gateway_serves() {
    let app = App::start().await;
    let url = app.listen().await;
    let html = get(&url, "/playground").await.text().await.unwrap();
    if html.contains("GraphiQL.createFetcher") {
        assert_ne!(option_env!("MEMWARD_PLAYGROUND"), Some("required"));
        assert!(html.contains("createUrl('/graphql')"), "{html}");
        return;
    }
    let links = Regex::new(r#"(?:src|href)="([^"]+)""#).unwrap();
    let paths: Vec<_> = links
        .captures_iter(&html)
        .map(|link| link[1].to_owned())
        .collect();
    assert!(paths.iter().any(|path| path.ends_with(".js")), "{html}");
    for path in paths {
        assert!(path.starts_with("/playground/"), "{path}");
        let file = get(&url, &path).await;
        assert_eq!(file.status(), 200, "{path}");
        assert!(header(&file, "cache-control").contains("immutable"));
    }
}

#[tokio::test]
async fn only_assets_are_served_under_the_page() {
    let app = App::start().await;
    let url = app.listen().await;
    for name in ["index.html", "missing.js", "..%2FCargo.toml"] {
        let answer = get(&url, &format!("/playground/{name}")).await;
        assert_eq!(answer.status(), 404, "{name}");
    }
}
