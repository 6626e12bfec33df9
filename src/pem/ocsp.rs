//! An OCSP response, as far as it decides whether Envoy loads the certificate that it is stapled to.

use super::der::{
    ENUMERATED, GENERALIZED_TIME, INTEGER, OCTET_STRING, OID, Reader, SEQUENCE, ensure, explicit,
};

const SUCCESSFUL: &[u8] = &[0];
/// 1.3.6.1.5.5.7.48.1.1
const BASIC_RESPONSE: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 48, 1, 1];

/// Of the certificate that a successful response is about, if that is exactly one.
pub fn serial(der: &[u8]) -> Option<&[u8]> {
    let mut response = Reader(Reader(der).only(SEQUENCE)?);
    ensure(response.take(ENUMERATED)? == SUCCESSFUL)?;
    let mut typed = response.enter(explicit(0))?.enter(SEQUENCE)?;
    ensure(typed.take(OID)? == BASIC_RESPONSE)?;
    let mut signed = typed.enter(OCTET_STRING)?.enter(SEQUENCE)?;
    let mut data = signed.enter(SEQUENCE)?;
    if data.is_at(explicit(0)) {
        let _version = data.any()?;
    }
    let (_responder, _produced) = (data.any()?, data.take(GENERALIZED_TIME)?);
    let mut id = Reader(data.enter(SEQUENCE)?.only(SEQUENCE)?).enter(SEQUENCE)?;
    id.algorithm()?;
    let (_issuer, _issuers_key) = (id.take(OCTET_STRING)?, id.take(OCTET_STRING)?);
    id.only(INTEGER)
}
