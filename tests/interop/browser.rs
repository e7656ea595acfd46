//! One visitor, who reaches Spring through the edge or directly with the same cookies.

use edge_support::{Message, Request};
use serde_json::Value;

use crate::rig::Rig;

#[derive(Clone, Copy)]
pub(crate) enum Via {
    Edge,
    Spring,
}

#[derive(Clone)]
pub(crate) struct Browser {
    pub(crate) jar: edge_support::Browser,
    spring_port: u16,
    id_header: Option<&'static str>,
}

impl Browser {
    pub(crate) fn new(rig: &Rig) -> Self {
        Self { jar: rig.edge.browser(), spring_port: rig.spring.port, id_header: rig.id_header }
    }

    /// For when the rig's servers have been started anew.
    pub(crate) fn move_to(&mut self, rig: &Rig) {
        (self.jar.port, self.spring_port) = (rig.edge.edge.port, rig.spring.port);
    }

    pub(crate) fn send(&mut self, via: Via, request: Request) -> Message {
        let port = match via {
            Via::Edge => self.jar.port,
            Via::Spring => self.spring_port,
        };
        let Some(name) = self.id_header else {
            return self.jar.accept(self.jar.with_cookies(request).send(port));
        };
        let response = self.id().into_iter().fold(request, |request, id| request.header(name, id)).send(port);
        match response.header(name) {
            Some("") => self.forget_session(),
            Some(id) => drop(self.jar.cookies.insert("SESSION".into(), id.into())),
            None => {}
        }
        response
    }

    pub(crate) fn get(&mut self, via: Via, path: &str) -> Message {
        self.send(via, Request::get(path).header("accept", "text/html,*/*"))
    }

    pub(crate) fn post_form(&mut self, via: Via, path: &str, fields: &[(&str, &str)]) -> Message {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.send(via, Request::post(path).header("content-type", "application/x-www-form-urlencoded").body(form))
    }

    /// The token in the first form of a page.
    pub(crate) fn csrf_token(&mut self, via: Via, path: &str) -> String {
        let page = self.get(via, path).ok().body;
        let input =
            page.split('<').find(|tag| tag.contains("\"_csrf\"")).unwrap_or_else(|| panic!("no token in {page}"));
        input.split("value=\"").nth(1).unwrap().split('"').next().unwrap().to_owned()
    }

    pub(crate) fn log_in(&mut self, via: Via, user: &str, more: &[(&str, &str)]) -> Message {
        let token = self.csrf_token(via, "/login");
        let page = self.get(via, "/login").body;
        let action = page.split("action=\"").nth(1).unwrap().split('"').next().unwrap();
        let fields = [&[("username", user), ("password", "s3cret"), ("_csrf", &token)], more].concat();
        let mut response = self.post_form(via, action, &fields);
        if response.status == 307 {
            response = self.post_form(via, response.header("location").unwrap(), &fields);
        }
        assert!(response.status == 302 && !response.header("location").unwrap().contains("error"), "{response:?}");
        response
    }

    pub(crate) fn try_update(&mut self, update: &Value) -> Message {
        self.send(Via::Edge, Request::post("/other").update(update))
    }

    #[track_caller]
    pub(crate) fn update(&mut self, update: Value) {
        self.try_update(&update).ok();
    }

    /// What a second origin is told.
    #[track_caller]
    pub(crate) fn context(&mut self) -> Option<Value> {
        self.get(Via::Edge, "/other").ok().seen().context()
    }

    pub(crate) fn peek(&mut self) -> Option<Value> {
        self.get(Via::Edge, "/peek").ok().seen().context()
    }

    pub(crate) fn handle(&mut self) -> String {
        self.context().unwrap()["handle"].as_str().unwrap().to_owned()
    }

    pub(crate) fn user(&mut self) -> Option<String> {
        self.context()?["user"].as_str().map(str::to_owned)
    }

    pub(crate) fn id(&self) -> Option<String> {
        self.jar.cookies.contains_key("SESSION").then(|| self.jar.id())
    }

    /// The session cookie's value, as the browser has it.
    pub(crate) fn cookie(&self) -> String {
        self.jar.cookies["SESSION"].clone()
    }

    pub(crate) fn forget_session(&mut self) {
        self.jar.cookies.remove("SESSION");
    }

    /// The session as Spring's code sees it.
    #[track_caller]
    pub(crate) fn spring_session(&mut self) -> Option<Value> {
        let response = self.send(Via::Spring, Request::get("/session"));
        (response.status != 404).then(|| response.ok().json())
    }

    #[track_caller]
    pub(crate) fn spring_sets(&mut self, attributes: Value) {
        self.send(Via::Spring, Request::post("/session").header("content-type", "application/json").body(attributes))
            .ok();
    }

    #[track_caller]
    pub(crate) fn spring_does(&mut self, path: &str) {
        self.send(Via::Spring, Request::post(path)).ok();
    }
}
