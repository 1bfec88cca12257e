//! SASL's GSSAPI mechanism, on the system's Kerberos library.
//!
//! rsasl has one too, but it asks for delegation, which hands each broker the user's own ticket.

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::error::Error;
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE};

/// The last message chooses no security layer, which is all that Kafka offers (RFC 4752).
const NO_SECURITY_LAYER: [u8; 4] = [1, 0, 0, 0];

/// `service` is `kafka@HOST`, or the like.
pub fn steps(
    service: String,
) -> impl FnMut(Option<&[u8]>) -> Result<(Option<Vec<u8>>, bool), String> {
    let mut context = None;
    move |received| {
        let step = step(&mut context, &service, received).map_err(|error| error.to_string());
        step.map(|(message, expects_more)| (Some(message), expects_more))
    }
}

fn step(
    context: &mut Option<ClientCtx>,
    service: &str,
    received: Option<&[u8]>,
) -> Result<(Vec<u8>, bool), Error> {
    let context = match context {
        Some(context) => context,
        None => {
            let target = Name::new(service.as_bytes(), Some(&GSS_NT_HOSTBASED_SERVICE))?;
            let flags = CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_INTEG_FLAG;
            context.insert(ClientCtx::new(None, target, flags, Some(&GSS_MECH_KRB5)))
        }
    };
    if context.is_complete() {
        context.unwrap(received.unwrap_or_default())?;
        return Ok((context.wrap(false, &NO_SECURITY_LAYER)?.to_vec(), false));
    }
    Ok((context.step(received, None)?.map_or(vec![], |token| token.to_vec()), true))
}
