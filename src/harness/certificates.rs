//! `pem` against real Envoy, on generated certificates and keys.
//!
//! Where we pass an input, Envoy must take what we make of it. Where we refuse one, Envoy must
//! reject it as it came.

use std::{env, fs, path::PathBuf, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use envoy_types::pb::envoy::{
    config::listener::v3::FilterChain,
    extensions::transport_sockets::tls::v3::{
        CertificateValidationContext, CommonTlsContext, DownstreamTlsContext, TlsCertificate,
        common_tls_context::ValidationContextType,
    },
};
use fastrand::Rng;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, KeyUsagePurpose, SanType};

use super::verdicts::{assert_agreement, has_envoys, taken_by_all};
use crate::{
    envoy::{any, inline, tls_socket},
    pem,
};

/// What a listener's Secrets hold.
#[derive(Clone)]
struct Files {
    chain: String,
    key: String,
    ca: Option<String>,
}

impl Files {
    fn pair(chain: &str, key: &str) -> Self {
        Self {
            chain: chain.into(),
            key: key.into(),
            ca: None,
        }
    }

    fn trusting(&self, ca: &str) -> Self {
        Self {
            ca: Some(ca.into()),
            ..self.clone()
        }
    }

    fn checked(&self) -> Option<Self> {
        let pem::Pair { chain, key, .. } = pem::pair(&self.chain, &self.key).ok()?;
        let ca = match &self.ca {
            Some(text) => Some(pem::bundle(text)?),
            None => None,
        };
        Some(Self { chain, key, ca })
    }

    fn served(&self) -> FilterChain {
        let trust = |ca: &String| {
            ValidationContextType::ValidationContext(CertificateValidationContext {
                trusted_ca: Some(inline(ca)),
                ..Default::default()
            })
        };
        let context = DownstreamTlsContext {
            common_tls_context: Some(CommonTlsContext {
                tls_certificates: vec![TlsCertificate {
                    certificate_chain: Some(inline(&self.chain)),
                    private_key: Some(inline(&self.key)),
                    ..Default::default()
                }],
                validation_context_type: self.ca.as_ref().map(trust),
                ..Default::default()
            }),
            ..Default::default()
        };
        FilterChain {
            transport_socket: Some(tls_socket(any(&context))),
            ..Default::default()
        }
    }
}

fn compare(candidates: Vec<(String, Files)>) {
    let (mut names, mut ours, mut chains) = (Vec::new(), Vec::new(), Vec::new());
    for (name, files) in candidates {
        let checked = files.checked();
        names.push(name);
        ours.push(checked.is_some());
        chains.push(checked.unwrap_or(files).served());
    }
    assert_agreement(&names, &ours, &taken_by_all(chains));
}

fn armored(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der
        .chunks(48)
        .map(|bytes| BASE64_STANDARD.encode(bytes))
        .collect();
    let body = lines.join("\n");
    format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
}

/// The label and content of a file's only block.
fn unarmored(text: &str) -> (&str, Vec<u8>) {
    let parts: Vec<_> = text.split("-----").collect();
    let der = BASE64_STANDARD.decode(parts[2].replace('\n', ""));
    (parts[1].trim_start_matches("BEGIN "), der.unwrap())
}

fn params() -> CertificateParams {
    let mut params = CertificateParams::new(["a.example".into()]).unwrap();
    params.not_after = rcgen::date_time_ymd(2040, 2, 28);
    params.is_ca = rcgen::IsCa::ExplicitNoCa;
    params
}

fn issue(params: &CertificateParams, key: &KeyPair) -> Files {
    let chain = params.self_signed(key).unwrap().pem();
    Files::pair(&chain, &key.serialize_pem())
}

/// Ed25519 signs without chance, so the seed decides every byte.
fn seeded(random: &mut Rng) -> Files {
    let mut der = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20".to_vec();
    der.extend((0..32).map(|_| random.u8(..)));
    issue(&params(), &KeyPair::try_from(der).unwrap())
}

/// What editors, templates and pasting do to a file.
fn mangled(random: &mut Rng, text: &str) -> String {
    const INSERTS: [&str; 10] = [
        "", "\n", "\r", "  ", "\t", "\u{feff}", "# note\n", "junk", "-----\n", "=",
    ];
    let mut lines: Vec<_> = text.split_inclusive('\n').map(String::from).collect();
    for _ in 0..random.u8(1..4) {
        let (at, insert) = (random.usize(..lines.len()), random.choice(INSERTS).unwrap());
        match random.u8(..8) {
            0 => lines[at].clear(),
            1 => lines[at] = lines[at].trim_end().into(),
            2 => lines[at] = lines[at].replace('\n', "\r\n"),
            3 => lines[at] = lines[at].replace('\n', &format!("{insert}\n")),
            _ => lines[at].insert_str(0, insert),
        }
    }
    lines.concat()
}

/// Envoy skips a block whose first line holds anything else. We read it, and refuse it if damaged.
fn hides_a_block(text: &str) -> bool {
    let is_plain = |line: &str| {
        line.starts_with("-----BEGIN")
            && line.matches("-----").count() == 2
            && line.trim_end().ends_with("-----")
    };
    text.split('\n')
        .any(|line| line.contains("BEGIN") && !is_plain(line))
}

#[test]
fn we_agree_with_envoy_on_mangled_files() {
    if !has_envoys() {
        return;
    }
    let mut random = Rng::with_seed(1);
    let (good, other) = (seeded(&mut random), seeded(&mut random));
    let chain = format!("{}{}", good.chain, other.chain);
    let mut candidates = Vec::new();
    for _ in 0..250 {
        let (chain, key) = (
            mangled(&mut random, &chain),
            mangled(&mut random, &good.key),
        );
        candidates.extend([
            (format!("chain {chain:?}"), Files::pair(&chain, &good.key)),
            (format!("CA {chain:?}"), good.trusting(&chain)),
            (format!("key {key:?}"), Files::pair(&good.chain, &key)),
        ]);
    }
    candidates.retain(|(_, files)| {
        let text = files.ca.as_ref().unwrap_or(&files.chain);
        files.checked().is_some() || !hides_a_block(text)
    });
    compare(candidates);
}

#[test]
fn we_agree_with_envoy_on_a_certificate_with_any_byte_damaged() {
    if !has_envoys() {
        return;
    }
    let mut random = Rng::with_seed(1);
    let good = seeded(&mut random);
    let (label, der) = unarmored(&good.chain);
    let mut candidates = Vec::new();
    for at in 0..der.len() {
        let mut der = der.clone();
        der[at] ^= 1 << random.u8(..8);
        let (name, text) = (format!("{:#x} at {at}", der[at]), armored(label, &der));
        candidates.extend([
            (format!("leaf, {name}"), Files::pair(&text, &good.key)),
            (format!("CA, {name}"), good.trusting(&text)),
        ]);
    }
    compare(candidates);
}

#[test]
fn we_agree_with_envoy_on_names_and_key_usages() {
    if !has_envoys() {
        return;
    }
    let alternative_names = [
        None,
        Some(SanType::DnsName("a.example".try_into().unwrap())),
        Some(SanType::URI("spiffe://a/b".try_into().unwrap())),
        Some(SanType::IpAddress([192, 0, 2, 1].into())),
        Some(SanType::Rfc822Name("a@a.example".try_into().unwrap())),
    ];
    let usages = [
        None,
        Some(KeyUsagePurpose::DigitalSignature),
        Some(KeyUsagePurpose::KeyEncipherment),
    ];
    let mut candidates = Vec::new();
    for algorithm in [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ED25519] {
        let key = KeyPair::generate_for(algorithm).unwrap();
        for common in [None, Some(""), Some("a.example"), Some("é")] {
            for alternative in &alternative_names {
                for usage in usages {
                    let mut params = params();
                    params.distinguished_name = DistinguishedName::new();
                    if let Some(name) = common {
                        params.distinguished_name.push(DnType::CommonName, name);
                    }
                    params.subject_alt_names = Vec::from_iter(alternative.clone());
                    params.key_usages = Vec::from_iter(usage);
                    let name = format!("{algorithm:?} {common:?} {alternative:?} {usage:?}");
                    candidates.push((name, issue(&params, &key)));
                }
            }
        }
    }
    compare(candidates);
}

/// The openssl program in a folder of its own, for the keys and forms that rcgen cannot make.
struct Openssl(PathBuf);

impl Openssl {
    fn new() -> Self {
        let folder = env::temp_dir().join(format!("gatewright-{:x}", fastrand::u128(..)));
        fs::create_dir(&folder).unwrap();
        Self(folder)
    }

    /// `input` is in the file `in`.
    fn run(&self, arguments: &str, input: &str) -> String {
        fs::write(self.0.join("in"), input).unwrap();
        let output = Command::new("openssl")
            .args(arguments.split(' '))
            .current_dir(&self.0)
            .output()
            .expect("these tests need the openssl program");
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "openssl {arguments}: {error}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn certify(&self, key: &str) -> String {
        self.run("req -x509 -key in -subj /CN=a.example", key)
    }
}

impl Drop for Openssl {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

/// Arguments of `openssl genpkey -algorithm`. Larger RSA keys take too long to find.
const KEY_KINDS: [&str; 16] = [
    "RSA -pkeyopt rsa_keygen_bits:1024",
    "RSA -pkeyopt rsa_keygen_bits:2047",
    "RSA -pkeyopt rsa_keygen_bits:2048",
    "RSA -pkeyopt rsa_keygen_bits:2560",
    "RSA -pkeyopt rsa_keygen_pubexp:3",
    "RSA -pkeyopt rsa_keygen_pubexp:0x1ffffffff",
    "RSA -pkeyopt rsa_keygen_pubexp:0x200000001",
    "RSA -pkeyopt rsa_keygen_primes:3",
    "RSA-PSS",
    "EC -pkeyopt group:P-224",
    "EC -pkeyopt group:P-256",
    "EC -pkeyopt group:P-384",
    "EC -pkeyopt group:P-521",
    "EC -pkeyopt group:secp256k1",
    "ED25519",
    "ED448",
];

/// The ways to store a key that is given as PKCS #8, by the command that makes each.
fn forms(openssl: &Openssl, kind: &str, key: &str) -> Vec<(String, String)> {
    let commands: &[&str] = match kind.split(' ').next() {
        Some("RSA") => &[
            "rsa -traditional",
            "rsa -traditional -aes128 -passout pass:test",
        ],
        Some("EC") => &[
            "ec",
            "ec -no_public",
            "ec -conv_form compressed",
            "ec -param_enc explicit",
        ],
        _ => &["pkey -aes128 -passout pass:test"],
    };
    let mut forms = vec![("genpkey".into(), key.to_owned())];
    for command in commands {
        let form = openssl.run(&format!("{command} -in in"), key);
        if command.starts_with("ec ") {
            let wrapped = openssl.run("pkcs8 -topk8 -nocrypt -in in", &form);
            forms.push((format!("{command}, in PKCS #8"), wrapped));
        }
        forms.push(((*command).into(), form));
    }
    forms
}

#[test]
fn we_agree_with_envoy_on_each_kind_and_form_of_key() {
    if !has_envoys() {
        return;
    }
    let (openssl, mut random) = (Openssl::new(), Rng::with_seed(1));
    let generate = |kind: &str| openssl.run(&format!("genpkey -algorithm {kind}"), "");
    let (mut candidates, mut previous_chain) = (Vec::new(), seeded(&mut random).chain);
    for kind in KEY_KINDS {
        let key = generate(kind);
        let chain = openssl.certify(&key);
        let mut add = |name: &str, chain: &str, key: &str| {
            candidates.push((format!("{kind}: {name}"), Files::pair(chain, key)));
        };
        let is_ecdsa = kind.starts_with("EC");
        let strangers_chain = if is_ecdsa {
            openssl.certify(&generate(kind))
        } else {
            previous_chain
        };
        for (form, key) in forms(&openssl, kind, &key) {
            add(&form, &chain, &key);
            add(&format!("{form}, of another"), &strangers_chain, &key);
            if is_ecdsa {
                add(&format!("{form}, certified"), &openssl.certify(&key), &key);
            }
            if let Ok(read) = pem::pair(&chain, &key) {
                assert!(read.chain == chain && read.key == key, "{kind}: {form}");
            }
        }
        let (label, der) = unarmored(&key);
        for _ in 0..8 {
            let (mut der, at) = (der.clone(), random.usize(..der.len()));
            der[at] ^= 2;
            add(&format!("damaged at {at}"), &chain, &armored(label, &der));
        }
        previous_chain = chain;
    }
    compare(candidates);
}

#[test]
fn a_bundle_keeps_what_narrows_its_trust() {
    if !has_envoys() {
        return;
    }
    let key = KeyPair::generate().unwrap();
    let good = issue(&params(), &key);
    let revocations = rcgen::CertificateRevocationListParams {
        this_update: rcgen::date_time_ymd(2020, 1, 1),
        next_update: rcgen::date_time_ymd(2040, 1, 1),
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: Vec::new(),
        key_identifier_method: rcgen::KeyIdMethod::Sha256,
    };
    let revocations = revocations.signed_by(&rcgen::Issuer::new(params(), key));
    let distrusted = Openssl::new().run("x509 -in in -addreject clientAuth", &good.chain);
    let ca = [
        good.chain.clone(),
        revocations.unwrap().pem().unwrap(),
        distrusted,
    ]
    .concat();
    assert_eq!(pem::bundle(&ca).as_ref(), Some(&ca));
    assert_eq!(taken_by_all([good.trusting(&ca).served()]), [true]);
}
