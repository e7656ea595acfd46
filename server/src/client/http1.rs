//! HTTP/1.0 and 1.1, on hyper.

use std::convert::Infallible;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Method, Request};
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use super::{Busy, Client, HangUp, Service, Transport};
use crate::body::{self, Body, Upload};
use crate::limits;

pub(super) async fn serve(client: &Client<impl Service>, transport: Box<dyn Transport>, hang_up: HangUp) {
    let service = service_fn(|request: Request<Incoming>| {
        let (mut head, body) = request.into_parts();
        let (admitted, service) = (client.admit(&mut head), Rc::clone(&client.service));
        async move {
            Ok::<_, Infallible>(match admitted {
                Ok(caller) => {
                    let busy = Rc::clone(&caller.busy);
                    let upload = Upload::http1(body, Arc::clone(busy.pace()));
                    let response = service.answer(Request::from_parts(head, upload), caller).await;
                    busy.respond();
                    response.map(|body| Outgoing { body, _busy: Some(busy) })
                }
                Err(reply) => body::own(*reply, head.method == Method::HEAD).map(|body| Outgoing { body, _busy: None }),
            })
        }
    });
    let mut builder = Builder::new();
    builder.max_buf_size(limits::REQUEST_HEAD_BYTES).header_read_timeout(None).half_close(true);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(transport), service).with_upgrades());
    let serving = async {
        if client.service.closing().run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    };
    let abandoned = async {
        hang_up.wait().await;
        client.activity.abandoned().await;
    };
    tokio::select! {
        biased;
        () = serving => {}
        () = client.activity.overdue() => {}
        () = client.activity.evicted() => {}
        () = abandoned => {}
    }
}

/// A response's body, which keeps its connection from counting as idle until it has gone.
struct Outgoing {
    body: Body,
    _busy: Option<Rc<Busy>>,
}

impl hyper::body::Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
