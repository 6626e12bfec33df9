//! What tests of listeners act as clients with.

use std::{
    fs,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    process::{Command, Stdio},
    time::Duration,
};

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, DnType, IsCa, Issuer,
    KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};
use serde_json::{Value, json};

use super::{
    live::{Answer, Live},
    objects::{Harness, key, merged},
};
use crate::{
    api::Kind,
    model::{Frame, ProxyId},
};

const PATIENCE: Duration = Duration::from_mins(1);

pub struct Authority {
    pub pem: String,
    pub issuer: Issuer<'static, KeyPair>,
}

/// A certificate and its key.
pub struct Identity {
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        Self {
            pem: params.self_signed(&key).unwrap().pem(),
            issuer: Issuer::new(params, key),
        }
    }

    pub fn issue(&self, name: &str, serial: u64) -> Identity {
        self.issue_with(name, |params| params.serial_number = Some(serial.into()))
    }

    pub fn issue_with(&self, name: &str, edit: impl FnOnce(&mut CertificateParams)) -> Identity {
        let mut params = CertificateParams::new([name.into()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        edit(&mut params);
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        Identity { certificate, key }
    }

    /// A revocation list, in PEM.
    pub fn revoke(&self, serial: u64) -> String {
        let revoked = RevokedCertParams {
            serial_number: serial.into(),
            revocation_time: date_time_ymd(2001, 1, 1),
            reason_code: None,
            invalidity_date: None,
        };
        let params = CertificateRevocationListParams {
            this_update: date_time_ymd(2001, 1, 1),
            next_update: date_time_ymd(3001, 1, 1),
            crl_number: serial.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![revoked],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        params.signed_by(&self.issuer).unwrap().pem().unwrap()
    }
}

impl Identity {
    pub fn secret(&self) -> Value {
        let (chain, key) = (self.certificate.pem(), self.key.serialize_pem());
        json!({ "stringData": { "tls.crt": chain, "tls.key": key } })
    }
}

/// An HTTPS listener for `NAME.test` on port 443, with `patch` laid over it.
pub fn https(name: &str, patch: Value) -> Value {
    let listener = json!({
        "name": name,
        "protocol": "HTTPS",
        "port": 443,
        "hostname": format!("{name}.test"),
        "tls": { "certificateRefs": [{ "name": "tls" }] },
    });
    merged(listener, patch)
}

impl Harness {
    /// Replaces the Gateway's listeners, and lays `patch` over its spec.
    pub fn listeners(&mut self, listeners: &[Value], patch: Value) {
        let spec = json!({ "gatewayClassName": "class", "listeners": listeners });
        self.put(Kind::Gateway, "eg", json!({ "spec": merged(spec, patch) }));
    }

    /// A ClientTrafficPolicy for one listener, which has its name.
    pub fn client_policy(&mut self, listener: &str, spec: Value) {
        let target = json!({ "kind": "Gateway", "name": "eg", "sectionName": listener });
        let spec = merged(spec, json!({ "targetRefs": [target] }));
        self.put(Kind::ClientTrafficPolicy, listener, json!({ "spec": spec }));
    }

    /// Replaces the Gateway's listeners with an [`https`] one for each name, with its policy.
    pub fn https_listeners(&mut self, policies: &[(&str, Value)]) {
        let listener = |(name, _): &(&str, Value)| https(name, json!({}));
        self.listeners(
            &policies.iter().map(listener).collect::<Vec<_>>(),
            json!({}),
        );
        for (name, spec) in policies {
            self.client_policy(name, spec.clone());
            let accepted = self.accepted(Kind::ClientTrafficPolicy, name);
            assert!(accepted.status, "{}", accepted.message);
        }
    }

    pub fn frame(&self) -> &Frame {
        let id = ProxyId::Gateway(key(Kind::Gateway, "eg"));
        &self.engine.proxy(&id).unwrap().frame
    }

    /// The reasons and messages of the warnings on one of the Gateway's listeners.
    pub fn listener_warnings(&self, name: &str) -> String {
        let listener = self.frame().listener(&format!("ns/eg/{name}")).unwrap();
        let warnings = listener.warnings.iter();
        let lines: Vec<_> = warnings
            .map(|it| format!("{}: {}", it.reason, it.message))
            .collect();
        lines.join("\n")
    }

    /// All that a ClientTrafficPolicy's status says besides whether it is accepted.
    pub fn client_warnings(&self, name: &str) -> String {
        const KIND: Kind = Kind::ClientTrafficPolicy;
        let key = key(KIND, name);
        let verdicts = self.engine.verdicts(KIND, &key);
        let others = verdicts.flat_map(|verdict| &verdict.conditions[1..]);
        others.map(|condition| &*condition.message).collect()
    }
}

impl Live {
    /// Writes a file, and gives its path.
    pub fn file(&self, name: &str, content: &str) -> String {
        let path = self.folder.join(name);
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().into()
    }

    pub fn get_as(&self, url: &str, client: Option<&Identity>) -> Answer {
        let Some(Identity { certificate, key }) = client else {
            return self.get(url);
        };
        let file = self.file("client.pem", &(certificate.pem() + &key.serialize_pem()));
        self.curl(url, &["--cert", &file])
    }

    /// What OpenSSL says about a handshake with `host` on port 443.
    pub fn handshake(&self, host: &str, arguments: &[&str]) -> String {
        let address = self.address(443).to_string();
        let connect = ["s_client", "-connect", &address, "-servername", host];
        openssl(&[&connect, arguments].concat())
    }
}

pub fn openssl(arguments: &[&str]) -> String {
    let mut command = Command::new("openssl");
    let output = command
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

pub fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Reads up to and including `end`, or until the connection closes.
pub fn read_until(stream: &mut TcpStream, end: &str) -> String {
    let (mut text, mut byte) = (Vec::new(), [0]);
    while !text.ends_with(end.as_bytes()) && stream.read_exact(&mut byte).is_ok() {
        text.extend(byte);
    }
    String::from_utf8_lossy(&text).into_owned()
}

/// Sends `request` as it is, and gives the head of the response.
pub fn exchange(address: SocketAddr, request: &str) -> String {
    let mut stream = connect(address);
    stream.write_all(request.as_bytes()).unwrap();
    read_until(&mut stream, "\r\n\r\n")
}
