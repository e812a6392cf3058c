"""Keys and certificates for the local control plane."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from services.cli.stack.state import write_private
from services.cli.stack.supervisor import LOOPBACK

LIFETIME = timedelta(days=3650)
CLOCK_SLACK = timedelta(days=1)
AUTHORITY = "joiner-local-ca"
SIGNS_CERTIFICATES = x509.KeyUsage(
    key_cert_sign=True,
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


def generate(folder: Path, *host_names: str) -> None:
    """Write ca.crt, server.crt, server.key and service-account.key.

    etcd and the API server share the one certificate, which is also the API server's pass to etcd. The authority's
    key is not kept, so no second certificate can be made.
    """
    authority_key, server_key, service_account_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    authority = (
        _draft(AUTHORITY, authority_key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(SIGNS_CERTIFICATES, critical=True)
    )
    names = [x509.IPAddress(ip_address(LOOPBACK)), *map(x509.DNSName, host_names)]
    server = (
        _draft("joiner-local", server_key)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False
        )
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False)
    )
    for name, key in (("server.key", server_key), ("service-account.key", service_account_key)):
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        write_private(folder / name, pem.decode())
    for name, draft in (("server.crt", server), ("ca.crt", authority)):
        write_private(folder / name, draft.sign(authority_key, hashes.SHA256()).public_bytes(Encoding.PEM).decode())


def _draft(subject: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, AUTHORITY)]),
        subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - CLOCK_SLACK,
        not_valid_after=now + LIFETIME,
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
