//! Spring's own login is bound, and a copy of its cookie does not get to Spring, which would believe it.

use edge_support::{Device, Request};

use crate::browser::Via;
use crate::cell::{Boot, Cell};
use crate::rig::Rig;

#[test]
fn a_copy_of_the_cookie_is_nobody_at_spring() {
    for (boot, layout) in [(Boot::Three, "indexed"), (Boot::Four, "reactive")] {
        let mut rig = Rig::new(Cell::new(boot, layout, "jdk"), &[]);
        rig.set("session.device_binding = true");
        let mut owner = rig.browser();
        let login = owner.log_in(Via::Edge, "olga", &[]);
        let device = Device::bind(&mut owner.jar, &login);
        let at_spring = |browser: &mut crate::browser::Browser, via| browser.send(via, Request::get("/session")).status;

        // Spring changes the id of a bound session, and logs its user in again.
        owner.send(Via::Edge, Request::post("/session/rotate"));
        assert_eq!(owner.log_in(Via::Edge, "olga", &[]).header("secure-session-registration"), None);
        owner.jar = owner.jar.ten_minutes_later();
        let mut thief = owner.clone();
        device.renew(&mut owner.jar);
        assert_eq!(owner.context().unwrap()["bound"], true);
        assert_eq!([at_spring(&mut owner, Via::Edge), at_spring(&mut thief.clone(), Via::Edge)], [200, 404]);
        // So an app must be reachable only through the edge.
        assert_eq!(at_spring(&mut thief, Via::Spring), 200);

        let login = thief.log_in(Via::Edge, "olga", &[]);
        assert_ne!(Device::bind(&mut thief.jar, &login).identifier, device.identifier);
        assert_eq!(owner.user().as_deref(), Some("olga"));
    }
}
