//! Asks each OpenID Connect provider afresh: for its discovery document, its keys and its time.

use jiff::fmt::rfc2822::DateTimeParser;

use super::{Report, Status};
use crate::config::Provider;
use crate::header::Headers;
use crate::host::Host;
use crate::oidc::issuer::{self, Issuer};
use crate::oidc::{call, jwt};
use crate::problem::Problem;
use crate::time::{self, SECOND};

pub(super) async fn examine<H: Host>(provider: &Provider, report: &mut Report) {
    let findings = findings::<H>(provider).await.unwrap_or_else(|problem| vec![(Status::Error, problem.to_string())]);
    findings
        .into_iter()
        .for_each(|(status, message)| _ = report.add("provider", (status, format!("{}: {message}", provider.name))));
}

async fn findings<H: Host>(provider: &Provider) -> Result<Vec<(Status, String)>, Problem> {
    let (head, discovery) = call::get::<H>(&issuer::discovery_url(&provider.issuer)).await?.into_parts();
    let date = head.headers.text("date").and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
    let skew = date.map(|date| date.as_millisecond() - time::now());
    Issuer::of(&discovery, &provider.issuer)?;
    for name in ["authorization_endpoint", "token_endpoint"] {
        issuer::endpoint(&discovery, name)?;
    }
    let jwks = call::get::<H>(issuer::endpoint(&discovery, "jwks_uri")?).await?.into_body();

    let mut findings = vec![match jwt::signing_keys(&jwks).count() {
        0 => (Status::Error, format!("it has no key for {}", jwt::ALGORITHMS.join(", "))),
        count => (Status::Ok, format!("discovery works, and it has {count} keys")),
    }];
    findings.push(match skew {
        None => (Status::Warning, "it does not tell its time".into()),
        Some(skew) if skew.abs() < jwt::MAX_SKEW / 4 => (Status::Ok, "its clock agrees with the edge's".into()),
        Some(skew) => (
            if skew.abs() < jwt::MAX_SKEW { Status::Warning } else { Status::Error },
            format!(
                "its clock is {} s from the edge's, and past {} s logins can fail",
                skew / SECOND,
                jwt::MAX_SKEW / SECOND
            ),
        ),
    });
    if discovery["backchannel_logout_supported"] != true {
        findings
            .push((Status::Warning, "it offers no back-channel logout, so a logout there ends no session here".into()));
    }
    Ok(findings)
}
