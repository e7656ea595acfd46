//! The one allowance for replicas: a request without the marker cookie may see a state as old as the bound.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use edge_support::Message;

pub struct NearReads {
    bound: Duration,
    /// When each operation began, and its tick.
    ticks: Mutex<Vec<(Instant, u64)>>,
    /// When each browser's marker expires.
    markers: Mutex<Vec<Instant>>,
}

impl NearReads {
    pub fn new(bound: Duration, browsers: usize) -> Self {
        Self { bound, ticks: Mutex::default(), markers: vec![Instant::now(); browsers].into() }
    }

    /// For an operation that has just got this tick: a tick from before the bound.
    pub fn oldest_visible(&self, tick: u64) -> u64 {
        let mut ticks = self.ticks.lock().unwrap();
        let now = Instant::now();
        ticks.push((now, tick));
        ticks[..ticks.partition_point(|(at, _)| *at + self.bound < now)].last().map_or(0, |(_, tick)| *tick)
    }

    pub fn is_marked(&self, browser: usize) -> bool {
        Instant::now() < self.markers.lock().unwrap()[browser]
    }

    pub fn keep_marker(&self, browser: usize, response: &Message) {
        for line in response.all("set-cookie").into_iter().filter(|line| line.starts_with("SESSION.wrote=")) {
            let seconds = line.split("; ").find_map(|part| part.strip_prefix("Max-Age=")).unwrap();
            self.markers.lock().unwrap()[browser] = Instant::now() + Duration::from_secs(seconds.parse().unwrap());
        }
    }
}
