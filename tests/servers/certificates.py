from .process import HOST


def issue_certificate(folder):
    """Writes a new authority's `ca.pem`, and `server.pem` with a key and certificate for loopback."""
    import trustme
    from cryptography.hazmat.primitives import serialization as forms

    authority = trustme.CA()
    issued = authority.issue_cert(HOST)
    # Kafka reads no other form of key.
    key = forms.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
    )
    files = {"ca.pem": authority.cert_pem.bytes(), "server.pem": key + issued.cert_chain_pems[0].bytes()}
    for name, content in files.items():
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o644)
