//! The frame shared by the status page and the simulation report.

use maud::{DOCTYPE, Markup, PreEscaped, html};

/// No script, and nothing fetched. It is a meta tag so that it survives being saved or forwarded.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'";

pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("html.css"))) }
            }
            body { (body) }
        }
    };
    page.into_string()
}
