//! The messages of SASL's GSSAPI mechanism (RFC 4752), with the tokens of RFC 4121.

use rskrb5::keytab::EncryptionKey;
use rskrb5::spnego::{
    CONTEXT_FLAG_INTEG, CONTEXT_FLAG_MUTUAL, Error, GSS_TOKEN_FLAG_ACCEPTOR_SUBKEY, GSSAPI_ACCEPTOR_SEAL_USAGE,
    GSSAPI_INITIATOR_SEAL_USAGE, InitiatorContext, InitiatorContextOptions, Krb5MechToken, WrapToken, init_sec_context,
};

use super::kdc::{Ticket, name};
use crate::sasl::failure::quote;
use crate::sasl::{Mechanism, Opening};

const MUTUAL_REQUIRED: u32 = 0x2000_0000;
/// In the mask of security layers. Kafka wraps no traffic.
const NO_LAYER: u8 = 1;

struct Gssapi {
    context: InitiatorContext,
    sequence: u32,
    awaited: Awaited,
}

enum Awaited {
    Proof,
    /// With the key that the broker has chosen, if it has.
    Layers(Option<EncryptionKey>),
    Acceptance,
}

pub(super) fn begin(ticket: &Ticket) -> Result<Opening, String> {
    let sequence = fastrand::u32(..1 << 30);
    let options = InitiatorContextOptions::new()
        .with_context_flags([CONTEXT_FLAG_MUTUAL, CONTEXT_FLAG_INTEG])
        .with_ap_option_bits(MUTUAL_REQUIRED)
        .with_sequence_number(Some(sequence));
    let begun = init_sec_context(ticket, options).and_then(|context| Ok((context.krb5_token.encode()?, context)));
    let (first, context) = begun.map_err(|cause| format!("the Kerberos ticket cannot be used: {cause}"))?;
    Ok((Box::new(Gssapi { context, sequence, awaited: Awaited::Proof }), first))
}

impl Gssapi {
    /// `None` if the broker insists on a layer.
    fn choose_layer(&self, offer: &[u8], subkey: Option<&EncryptionKey>) -> Result<Option<Vec<u8>>, Error> {
        let offer = WrapToken::decode(offer, true)?;
        let subkey = subkey.filter(|_| offer.flags & GSS_TOKEN_FLAG_ACCEPTOR_SUBKEY != 0);
        let key = subkey.unwrap_or(&self.context.session_key);
        let is_genuine = offer.verify(key, GSSAPI_ACCEPTOR_SEAL_USAGE)?;
        if !is_genuine || offer.payload.as_ref().and_then(|it| it.first()).is_none_or(|mask| mask & NO_LAYER == 0) {
            return Ok(None);
        }
        let flags = subkey.map_or(0, |_| GSS_TOKEN_FLAG_ACCEPTOR_SUBKEY);
        let choice = [&[NO_LAYER, 0, 0, 0], name(&self.context.client).as_bytes()].concat();
        let mut choice = WrapToken::new(flags, self.sequence.into()).with_payload(choice);
        choice.set_checksum(key, GSSAPI_INITIATOR_SEAL_USAGE)?;
        choice.encode().map(Some)
    }
}

impl Mechanism for Gssapi {
    fn answer(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let unproven =
            |cause| format!("the broker could not prove that it is {}: {cause}", name(&self.context.service));
        match std::mem::replace(&mut self.awaited, Awaited::Acceptance) {
            Awaited::Proof => {
                let proof = Krb5MechToken::decode(message).and_then(|token| self.context.verify_ap_rep(&token.message));
                self.awaited = Awaited::Layers(proof.map_err(unproven)?.subkey);
                Ok(Some(Vec::new()))
            }
            Awaited::Layers(subkey) => {
                let choice = self.choose_layer(message, subkey.as_ref()).map_err(unproven)?;
                Ok(Some(choice.ok_or("the broker wants Kerberos to wrap the traffic, which Kafka never does")?))
            }
            Awaited::Acceptance => Ok(None),
        }
    }

    fn explain(&self, said: &str) -> String {
        format!(
            "the broker rejected the Kerberos ticket of {} for {} ({}). Its log says why: the usual causes are clock skew, \
             an old key in its keytab, and its sasl.kerberos.principal.to.local.rules",
            name(&self.context.client),
            name(&self.context.service),
            quote(said, [])
        )
    }
}
