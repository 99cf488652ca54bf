//! A throwaway certificate authority, and the identities that it vouches for.

use std::{fs, net::SocketAddr, path::Path};

use k8s_openapi::ByteString;
use kube::config::Kubeconfig;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, PublicKeyData as _, SigningKey as _,
};
use serde_json::json;
use tower::BoxError;
use yasna::{DERWriter, Tag, models::ObjectIdentifier, tags::TAG_UTCTIME};

use crate::{Result, error::Context as _};

const NAME: &str = "windlass-testkit";

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const ORGANIZATION: &[u64] = &[2, 5, 4, 10];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const CLIENT_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 2];
const ECDSA_WITH_SHA256: &[u64] = &[1, 2, 840, 10045, 4, 3, 2];

pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(super) fn generate() -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, NAME);
        CertifiedIssuer::self_signed(params, generate_key()?).map(Self)
    }

    pub(super) fn write_server_files(&self, dir: &Path) -> Result<(), BoxError> {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let (server, tokens) = (generate_key()?, generate_key()?);
        for (file, pem) in [
            ("ca.crt", self.0.pem()),
            ("server.crt", params.signed_by(&server, &self.0)?.pem()),
            ("server.key", server.serialize_pem()),
            ("tokens.key", tokens.serialize_pem()),
            ("tokens.pub", tokens.public_key_pem()),
        ] {
            fs::write(dir.join(file), pem)?;
        }
        Ok(())
    }

    pub(super) fn kubeconfig(
        &self,
        server: SocketAddr,
        user: &str,
        groups: &[&str],
    ) -> Result<Kubeconfig> {
        let (certificate, key) = self
            .issue(user, groups)
            .while_trying_to(format!("issue a certificate to {user}"))?;
        let data = |pem: String| ByteString(pem.into_bytes());
        serde_json::from_value(json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": NAME,
            "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME}}],
            "clusters": [{"name": NAME, "cluster": {
                "server": format!("https://{server}"),
                "certificate-authority-data": data(self.0.pem()),
            }}],
            "users": [{"name": NAME, "user": {
                "client-certificate-data": data(certificate),
                "client-key-data": data(key),
            }}],
        }))
        .while_trying_to("build a kubeconfig")
    }

    /// Kubernetes reads one group from each Organization in the subject, and rcgen can write only
    /// one. So this lays out the certificate (RFC 5280, section 4.1) itself.
    fn issue(&self, user: &str, groups: &[&str]) -> Result<(String, String), rcgen::Error> {
        let key = generate_key()?;
        let body = yasna::construct_der(|der| {
            der.write_sequence(|fields| {
                fields
                    .next()
                    .write_tagged(Tag::context(0), |version| version.write_u8(2));
                fields.next().write_u64(rand::random::<u64>() | 1);
                write_oid_sequence(fields.next(), ECDSA_WITH_SHA256);
                write_name(fields.next(), NAME, &[]);
                fields.next().write_sequence(|validity| {
                    for time in [b"000101000000Z", b"491231235959Z"] {
                        validity
                            .next()
                            .write_tagged_implicit(TAG_UTCTIME, |der| der.write_bytes(time));
                    }
                });
                write_name(fields.next(), user, groups);
                fields.next().write_der(&key.subject_public_key_info());
                fields
                    .next()
                    .write_tagged(Tag::context(3), write_client_extension);
            });
        });
        let signature = self.0.key().sign(&body)?;
        let certificate = yasna::construct_der(|der| {
            der.write_sequence(|fields| {
                fields.next().write_der(&body);
                write_oid_sequence(fields.next(), ECDSA_WITH_SHA256);
                fields
                    .next()
                    .write_bitvec_bytes(&signature, signature.len() * 8);
            });
        });
        Ok((
            pem::encode(&pem::Pem::new("CERTIFICATE", certificate)),
            key.serialize_pem(),
        ))
    }
}

fn write_oid_sequence(der: DERWriter<'_>, oid: &[u64]) {
    der.write_sequence(|fields| fields.next().write_oid(&ObjectIdentifier::from_slice(oid)));
}

fn write_name(der: DERWriter<'_>, common_name: &str, organizations: &[&str]) {
    let organizations = organizations.iter().map(|name| (ORGANIZATION, *name));
    der.write_sequence(|parts| {
        for (oid, value) in organizations.chain([(COMMON_NAME, common_name)]) {
            parts.next().write_set(|set| {
                set.next().write_sequence(|attribute| {
                    attribute
                        .next()
                        .write_oid(&ObjectIdentifier::from_slice(oid));
                    attribute.next().write_utf8_string(value);
                });
            });
        }
    });
}

fn write_client_extension(der: DERWriter<'_>) {
    der.write_sequence(|extensions| {
        extensions.next().write_sequence(|extension| {
            extension
                .next()
                .write_oid(&ObjectIdentifier::from_slice(EXTENDED_KEY_USAGE));
            extension.next().write_bytes(&yasna::construct_der(|der| {
                write_oid_sequence(der, CLIENT_AUTH);
            }));
        });
    });
}

/// Not rcgen's default, which may change: `issue` names the algorithm.
fn generate_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}
