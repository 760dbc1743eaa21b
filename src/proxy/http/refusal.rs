//! What the proxy itself says to callers. The words are fixed, so they can name nothing inside.

use std::error::Error;
use std::io::{self, ErrorKind};

use hyper::StatusCode;
use hyper::header::{CONNECTION, HeaderValue, RETRY_AFTER};

use super::body::{Failure, Stalled};
use super::budget::NoRoom;
use super::message::{Reply, own_reply};
use crate::proxy::remote::rpc_error;

#[derive(Clone, Copy, PartialEq)]
pub struct Refusal(pub StatusCode, pub &'static str);

impl Refusal {
    pub const MALFORMED: Self = Self(StatusCode::BAD_REQUEST, "cannot read the request.");
    pub const HEADERS_TOO_LARGE: Self =
        Self(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "the request has over 64 KiB of headers.");
    pub const CUT_SHORT: Self = Self(StatusCode::BAD_REQUEST, "the request was cut short.");
    pub const TUNNEL: Self = Self(StatusCode::METHOD_NOT_ALLOWED, "it relays to one server, and opens no tunnel");
    pub const FULL: Self = Self(StatusCode::SERVICE_UNAVAILABLE, "the proxy is at its limit. Try again shortly.");
    pub const NOT_SENT: Self =
        Self(StatusCode::BAD_GATEWAY, "cannot reach the upstream server. The request was not sent.");
    pub const UNANSWERED: Self = Self(
        StatusCode::BAD_GATEWAY,
        "the upstream server gave no whole answer. The request may have run, and was not sent again.",
    );

    /// For a request whose body could not be read.
    pub fn of_request(failure: &Failure) -> Self {
        let cause = failure.downcast_ref::<hyper::Error>().and_then(Error::source);
        match cause.and_then(|cause| cause.downcast_ref()).map(io::Error::kind) {
            _ if failure.is::<Stalled>() => Self(StatusCode::REQUEST_TIMEOUT, "the rest of the request did not come."),
            _ if failure.is::<NoRoom>() => Self::FULL,
            Some(ErrorKind::InvalidInput | ErrorKind::InvalidData) => Self::MALFORMED,
            _ if failure.is::<hyper::Error>() => Self::CUT_SHORT,
            _ => Self::MALFORMED,
        }
    }

    pub fn reply(self) -> Reply {
        let mut reply = own_reply(self.0, "application/json", rpc_error("null", self.1));
        if self.0 == StatusCode::SERVICE_UNAVAILABLE {
            reply.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        } else if matches!(self.0.as_u16(), 400 | 408 | 431) {
            reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        reply
    }
}
