//! What the page is asked to show. An unknown parameter or value means the default.

use url::form_urlencoded;

use crate::status::survey::{CardState, Totals};

#[derive(Default)]
pub struct Query {
    pub node: Option<String>,
    pub pod: Option<String>,
    /// Part of the name of a node, its GPU model or one of its pods.
    pub search: String,
    pub show: Show,
    /// From 0.
    pub page: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Show {
    #[default]
    All,
    With(CardState),
    Closed,
}

impl Query {
    pub fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (key, value) in form_urlencoded::parse(text.as_bytes()) {
            match &*key {
                "node" => query.node = Some(value.into()),
                "pod" => query.pod = Some(value.into()),
                "q" => query.search = value.trim().to_lowercase(),
                "show" => query.show = Show::all().find(|show| show.name() == value).unwrap_or_default(),
                "page" => query.page = value.parse::<usize>().map_or(0, |page| page.saturating_sub(1)),
                _ => {}
            }
        }
        query
    }

    pub fn link_to_page(&self, page: usize) -> String {
        link(&[("q", &self.search), ("show", self.show.name()), ("page", &(page + 1).to_string())]) + "#cards"
    }
}

/// Relative, so that it works behind a proxy that adds a path.
pub fn link(parameters: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::for_suffix(String::from("?"), 1).extend_pairs(parameters).finish()
}

impl Show {
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::All].into_iter().chain(CardState::ALL.map(Self::With)).chain([Self::Closed])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::With(state) => state.name(),
            Self::Closed => "closed",
        }
    }

    pub fn label(self) -> String {
        match self {
            Self::With(state) => format!("nodes with {} cards", state.name()),
            _ => format!("{} nodes", self.name()),
        }
    }

    pub fn admits(self, cards: &Totals, is_closed: bool) -> bool {
        match self {
            Self::All => true,
            Self::With(state) => cards.count(state) > 0,
            Self::Closed => is_closed,
        }
    }
}
