//! An app behind the edge, with one address for each of its instances.

use std::sync::Arc;

use super::Url;

/// One or more instances, which share a base path. Their order does not matter.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    instances: Arc<[Url]>,
    name: Arc<str>,
}

impl Origin {
    pub(super) const FORM: &str =
        "an http:// or https:// URL with no credentials or query, or a list of up to 64 that have the same path";
    const MAX_INSTANCES: usize = 64;

    pub(super) fn new(mut instances: Vec<Url>) -> Option<Self> {
        instances.sort_by_cached_key(Url::to_string);
        instances.dedup_by_key(|url| url.to_string());
        let base_path = instances.first()?.base_path();
        if instances.len() > Self::MAX_INSTANCES || instances.iter().any(|url| url.base_path() != base_path) {
            return None;
        }
        let names: Vec<_> = instances.iter().map(Url::to_string).collect();
        Some(Self { instances: instances.into(), name: names.join(" ").into() })
    }

    /// From a variable, which has commas between its URLs. A comma that no URL follows is part of a path.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (mut instances, mut start) = (Vec::new(), 0);
        for (comma, _) in text.match_indices(',') {
            let next = text[comma + 1..].split(',').next().unwrap_or_default();
            if next.contains("://") || next.trim().is_empty() {
                instances.push(Url::base(text[start..comma].trim())?);
                start = comma + 1;
            }
        }
        instances.push(Url::base(text[start..].trim())?);
        Self::new(instances)
    }

    /// Never empty.
    pub fn instances(&self) -> &[Url] {
        &self.instances
    }

    /// The instances' base URLs, with spaces between them.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Empty, or with a slash in front and none behind.
    pub fn base_path(&self) -> &str {
        self.instances.first().map_or("", Url::base_path)
    }

    /// Whether two [names](Self::name) stand for one app, which they do if they share an instance.
    pub fn are_one_app(name: &str, other: &str) -> bool {
        name.split(' ').any(|instance| other.split(' ').any(|theirs| theirs == instance))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_variable_panics_and_each_name_reads_back() {
        let pieces =
            ["http://", "https://", "a", "B", ":80", ":1", "/", "/x", ",", ", ", "é", "[::1]", "@", "?", "://"];
        let mut random = fastrand::Rng::with_seed(23);
        for _ in 0..20_000 {
            let rest: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            if let Some(origin) = Origin::parse(&format!("http://{rest}")) {
                assert_eq!(origin.name().split(' ').count(), origin.instances().len(), "{rest}");
                assert!(Origin::are_one_app(origin.name(), &origin.instances()[0].to_string()), "{rest}");
            }
        }
    }

    #[test]
    fn a_variable_lists_instances_with_commas() {
        let cases = [
            ("http://a", Some("http://a")),
            ("http://B:80/ , https://a,http://b", Some("http://b https://a")),
            ("http://a/x,y,http://b/x,y/", Some("http://a/x,y http://b/x,y")),
            ("http://a/x,http://b/y", None),
            ("http://a,", None),
            (",http://a", None),
            ("http://a,b:8080", None),
            ("http://a,ftp://b", None),
        ];
        for (text, name) in cases {
            assert_eq!(Origin::parse(text).as_ref().map(|origin| &**origin.name()), name, "{text}");
        }
    }
}
