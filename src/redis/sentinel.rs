//! Finds the master through Sentinel. It is asked for again after any failure, and every few
//! seconds, since a master that was cut off goes on taking writes.

use super::{Driver, Error, Redis, Value, node};
use crate::args;
use crate::time::{self, Millis, SECOND};

const TRUSTED_FOR: Millis = 5 * SECOND;

impl<H: Driver> Redis<H> {
    pub(super) async fn sentinels_master(&self) -> Result<String, Error> {
        let now = time::now();
        if let Some((master, told)) = &*self.master.borrow()
            && now - told < TRUSTED_FOR
        {
            return Ok(master.clone());
        }
        let sentinels: Vec<_> = self.configured_nodes().collect();
        let question = args!["get-master-addr-by-name", self.config.sentinel_master];
        let read = |reply: &[Value]| match reply {
            [host, port] => Ok(node(host.text(), port.text())),
            _ => Err(Error::Refused("no sentinel knows store.sentinel_master".into())),
        };
        let master = self.ask_any(&sentinels, "SENTINEL", &question, read).await?;
        self.master.replace(Some((master.clone(), now)));
        Ok(master)
    }
}
