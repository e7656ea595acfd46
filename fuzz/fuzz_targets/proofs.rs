//! Any proof, list of skipped renewals, short cookie and challenge: no panic, and none counts that the edge did not give.
//!
//! The input has a line for each: a proof's header, its claims, its signature, and a field as the browser sends it.

#![no_main]

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use edge_session::proxy::device::proof::{self, Proof};
use edge_session::session::binding::{Binding, Validity};
use serde_json::json;

fn check_proof(line: &[u8], offer: &Binding) {
    if let Some(proof) = Proof::parse(line)
        && let Some((key, challenge)) = proof.verify_by_own_key()
    {
        assert!(key.len() < line.len() && offer.after_proof(&key, &challenge, 0).is_none());
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let offer = json!({"handle": "0".repeat(32), "secret": "s", "offered_at": 0, "key": null, "proofs": 0});
    let offer: Binding = serde_json::from_value(offer).unwrap();
    let lines: Vec<_> = bytes.split(|byte| *byte == b'\n').collect();
    let line = |place: usize| lines.get(place).copied().unwrap_or_default();
    let [header, claims] = [0, 1].map(|place| BASE64_URL_SAFE_NO_PAD.encode(line(place)));
    check_proof(&[header.as_bytes(), claims.as_bytes(), line(2)].join(&b'.'), &offer);

    let field = line(3);
    check_proof(field, &offer);
    proof::skipped(field);
    if let Ok(text) = str::from_utf8(field) {
        Binding::handle_in(text);
        assert!(offer.check_cookie(text, 0) == Validity::Forged && offer.after_proof("", text, 0).is_none());
    }
    if let Ok(stored) = serde_json::from_slice::<Binding>(field) {
        assert!(stored.check_cookie(&stored.cookie(0), 0) == Validity::Valid);
        stored.after_proof("", &stored.challenge(0), 0);
    }
});
