//! The ways in which a request fails, and the answer for each.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::pages;

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage {
    why: &'static str,
}

pub enum Failure {
    BadRequest(&'static str),
    Forbidden(&'static str),
    NotFound,
    WrongMethod,
    Internal(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Internal(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (status, why) = match self {
            Self::BadRequest(why) => (StatusCode::BAD_REQUEST, why),
            Self::Forbidden(why) => (StatusCode::FORBIDDEN, why),
            Self::NotFound => (StatusCode::NOT_FOUND, "The shop has no such page."),
            Self::WrongMethod => {
                (StatusCode::METHOD_NOT_ALLOWED, "This address is for one of the shop’s forms, and is no page.")
            }
            Self::Internal(error) => {
                eprintln!("shop: {error:#}");
                (StatusCode::INTERNAL_SERVER_ERROR, "The shop failed. Its log has the cause.")
            }
        };
        (status, pages::document(FailurePage { why }.to_string())).into_response()
    }
}
