//! A user's sessions, from the edge's admin API.

use anyhow::{Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use crate::settings::Settings;
use crate::time::Millis;

const TIMEOUT_SECONDS: u64 = 10;

#[derive(Deserialize)]
pub struct Device {
    pub handle: String,
    pub authenticated_at: Option<Millis>,
    pub last_accessed: Millis,
    pub expires: Option<Millis>,
    pub client_address: Option<String>,
    user_agent: Option<String>,
}

impl Device {
    /// Such as "Firefox on Windows". Each browser also names those that it descends from, so the order counts.
    pub fn name(&self) -> String {
        let agent = self.user_agent.as_deref().unwrap_or_default();
        let first =
            |signs: &[(&str, &'static str)]| signs.iter().find(|(sign, _)| agent.contains(sign)).map(|(_, name)| *name);
        let browser = first(&[
            ("Edg", "Edge"),
            ("OPR/", "Opera"),
            ("Firefox/", "Firefox"),
            ("FxiOS/", "Firefox"),
            ("Chrome/", "Chrome"),
            ("CriOS/", "Chrome"),
            ("Safari/", "Safari"),
        ]);
        let system = first(&[
            ("Android", "Android"),
            ("iPhone", "iPhone"),
            ("iPad", "iPad"),
            ("Windows", "Windows"),
            ("Mac OS", "macOS"),
            ("CrOS", "ChromeOS"),
            ("Linux", "Linux"),
        ]);
        browser.unwrap_or("Unknown browser").to_owned()
            + &system.map(|system| format!(" on {system}")).unwrap_or_default()
    }
}

/// The newest sessions. A user who has more than one page of them can still end all the others.
#[derive(Deserialize)]
pub struct Devices {
    pub sessions: Vec<Device>,
    pub next: Option<String>,
}

pub async fn of_user(settings: &Settings, user: &str) -> Result<Devices> {
    let user = utf8_percent_encode(user, NON_ALPHANUMERIC);
    let request = minreq::get(format!("{}/.edge-session/users/{user}/sessions", settings.edge_url))
        .with_header("authorization", format!("Bearer {}", settings.admin_token))
        .with_timeout(TIMEOUT_SECONDS);
    let response = tokio::task::spawn_blocking(|| request.send()).await??;
    ensure!(response.status_code == 200, "the edge's admin API answered {}", response.status_code);
    Ok(serde_json::from_slice(response.as_bytes())?)
}
