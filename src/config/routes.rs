//! All routes, arranged so that finding a request's takes no longer when there are more.
//!
//! Of the routes that cover a request, the one with the closest host wins: an exact name, then the
//! longest wildcard, then none. Among those the longest prefix wins, and then one that has `methods`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use http::{HeaderName, Uri};

use super::reader::Section;
use super::{CookieConfig, Error, Origin, Route, SessionConfig, Url, hosts};
use crate::header;

/// No name in the DNS is longer. It bounds the wildcards that one request has looked up.
const MAX_HOST_BYTES: usize = 253;

/// Every `[[route]]`, and what holds for the rest.
#[derive(Default)]
pub struct Routes {
    /// For requests that no other route covers.
    pub default: Route,
    listed: Vec<Route>,
    /// By [`hosts::key`].
    by_host: HashMap<String, Node>,
    for_any_host: Node,
    /// Every `user_header` and `roles_header`, and those of `claim_headers`, in [`header::plain_form`].
    user_headers: BTreeSet<String>,
    /// For the path of each `login_url`, the names of its `return_parameter`s.
    login_pages: BTreeMap<String, BTreeSet<String>>,
    /// Each method that a route names.
    pub methods: BTreeSet<String>,
    pub any_is_guarded: bool,
    pub any_has_vault: bool,
}

/// The routes whose prefixes have the same [`fold`]ed segments.
#[derive(Default)]
struct Node {
    /// Places in `listed`. Those with `methods` come last.
    routes: Vec<usize>,
    below: HashMap<String, Node>,
}

impl Routes {
    pub(super) fn read(
        sections: Vec<Section>,
        default: Route,
        cookie: &CookieConfig,
        session: &SessionConfig,
    ) -> Result<Self, Error> {
        let mut listed = sections
            .into_iter()
            .map(|section| Route::read(section, &default, session.device_binding))
            .collect::<Result<Vec<_>, _>>()?;
        // A tool gains no rights on an open route of its own, such as one for its static files.
        let tools: BTreeSet<_> =
            listed.iter().filter(|route| route.serves_tool).map(|route| route.origin_name().to_owned()).collect();
        for route in listed.iter_mut().filter(|route| route.hide_id) {
            route.serves_tool |= tools.iter().any(|tool| Origin::are_one_app(tool, route.origin_name()));
        }
        let mut routes = Self { default, ..Self::default() };
        listed.into_iter().try_for_each(|route| routes.add(route))?;
        routes.listed.iter().try_for_each(|route| routes.check_login_url(route, cookie.domain.is_some()))?;
        Ok(routes)
    }

    fn add(&mut self, route: Route) -> Result<(), Error> {
        let root = match &route.host {
            Some(pattern) => self.by_host.entry(hosts::key(pattern).to_owned()).or_default(),
            None => &mut self.for_any_host,
        };
        let node = route.prefix.iter().fold(root, |node, segment| node.below.entry(fold(segment)).or_default());
        let mut others = node.routes.iter().map(|place| &self.listed[*place]);
        if let Some(other) = others.find(|other| other.prefix == route.prefix && other.shares_method_with(&route)) {
            return Err(Error(match other.name == route.name {
                true => format!(
                    "the route \"{}\" is given twice: give each a route.prefix, host or methods of its own",
                    route.name
                ),
                false => format!(
                    "the routes \"{}\" and \"{}\" can't be told apart: route.methods overlap",
                    other.name, route.name
                ),
            }));
        }
        node.routes.insert(if route.methods.is_empty() { 0 } else { node.routes.len() }, self.listed.len());

        self.user_headers.extend(route.user_headers().map(HeaderName::as_str).map(header::plain_form));
        if let Some(login) = route.login_url.as_ref().and_then(|url| url.parse::<Uri>().ok()) {
            self.login_pages.entry(login.path().to_owned()).or_default().insert(route.return_parameter.clone());
        }
        self.any_is_guarded |= route.is_guarded();
        self.any_has_vault |= !route.vault.is_empty();
        self.methods.extend(route.methods.iter().cloned());
        self.listed.push(route);
        Ok(())
    }

    /// Refuses what would send a browser round in circles.
    fn check_login_url(&self, route: &Route, cookie_has_domain: bool) -> Result<(), Error> {
        let Some(login) = route.login_url.as_ref().and_then(|url| url.parse::<Uri>().ok()) else {
            return Ok(());
        };
        let host = login.host().map(hosts::normal_form);
        if host.as_ref().is_some_and(|host| !self.names(host)) {
            return Ok(());
        }
        let refuse = |why| {
            Err(Error(format!(
                "route.login_url = \"{}\" {why}",
                login.to_string().split('?').next().unwrap_or_default()
            )))
        };
        if host.is_some() && route.host.is_some() && host != route.host && !cookie_has_domain {
            return refuse("is on another host, whose login counts here only with cookie.domain");
        }
        let host = host.or(route.host.clone()).unwrap_or_default();
        let segments: Vec<_> = login.path().split('/').filter(|segment| !segment.is_empty()).collect();
        match self.choose(&host, "GET", &segments).require_login {
            true => refuse(r#"itself requires a login: give it a route with require = "none""#),
            false => Ok(()),
        }
    }

    /// The route for a host in normal form, a method, and a path's segments.
    pub fn choose(&self, host: &str, method: &str, segments: &[impl AsRef<str>]) -> &Route {
        let mut candidates = self.near(host, segments).into_iter();
        candidates.find(|route| route.takes(method) && route.covers(segments)).unwrap_or(&self.default)
    }

    /// The routes that cover the host, and the path in any letter case, in the order in which they win.
    pub fn near(&self, host: &str, segments: &[impl AsRef<str>]) -> Vec<&Route> {
        let mut found = Vec::new();
        for root in self.roots(host).chain([&self.for_any_host]) {
            let start = found.len();
            let mut segments = segments.iter();
            let mut node = Some(root);
            while let Some(Node { routes, below }) = node {
                found.extend(routes.iter().map(|place| &self.listed[*place]));
                node = if below.is_empty() {
                    None
                } else {
                    segments.next().and_then(|segment| below.get(&fold(segment.as_ref())))
                };
            }
            found[start..].reverse();
        }
        found
    }

    /// The routes that cover the host, whatever their prefix, without the default.
    pub(super) fn of_host(&self, host: &str) -> Vec<&Route> {
        let mut nodes: Vec<_> = self.roots(host).chain([&self.for_any_host]).collect();
        let mut places = Vec::new();
        while let Some(node) = nodes.pop() {
            places.extend(&node.routes);
            nodes.extend(node.below.values());
        }
        places.sort_unstable();
        places.into_iter().map(|place: usize| &self.listed[place]).collect()
    }

    fn roots<'a>(&'a self, host: &str) -> impl Iterator<Item = &'a Node> {
        let keys = hosts::keys(host).filter(|key| !self.by_host.is_empty() && key.len() <= MAX_HOST_BYTES);
        keys.filter_map(|key| self.by_host.get(key))
    }

    /// Whether some route's `host` matches this host in normal form.
    pub fn names(&self, host: &str) -> bool {
        self.roots(host).next().is_some()
    }

    /// Whether there is no `[[route]]`.
    pub fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    /// Every route, the default first.
    pub fn iter(&self) -> impl Iterator<Item = &Route> {
        [&self.default].into_iter().chain(&self.listed)
    }

    /// Each instance of each origin, once.
    pub fn origins(&self) -> Vec<&Url> {
        let instances = self.iter().filter_map(|route| route.origin.as_ref()).flat_map(Origin::instances);
        let by_name: BTreeMap<_, _> = instances.map(|url| (url.to_string(), url)).collect();
        by_name.into_values().collect()
    }

    /// Whether some server would read this header as one in which a route names the user, the roles or a claim.
    pub fn is_user_header(&self, name: &str) -> bool {
        !self.user_headers.is_empty() && self.user_headers.contains(&header::plain_form(name))
    }

    /// The parameters in which the login page at this path is told where to return to.
    pub fn return_parameters(&self, path: &str) -> impl Iterator<Item = &String> {
        self.login_pages.get(path).into_iter().flatten()
    }
}

/// A segment as a server that ignores letter case might see it. Some letters outside ASCII have an
/// ASCII capital, and two capitals have an ASCII small letter.
fn fold(segment: &str) -> String {
    let capitals = segment.chars().flat_map(char::to_uppercase);
    capitals
        .map(|capital| match capital {
            '\u{130}' => 'I',
            '\u{212a}' => 'K',
            other => other,
        })
        .collect()
}
