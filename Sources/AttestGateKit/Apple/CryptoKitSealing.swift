#if canImport(DeviceCheck)
    import CryptoKit

    struct CryptoKitSealing: AttestGateSealing {
        func makeAgreementKey() -> (handle: Data, publicKey: Data) {
            let key = P256.KeyAgreement.PrivateKey()
            return (key.rawRepresentation, key.publicKey.x963Representation)
        }

        func sharedSecret(of handle: Data, with publicKey: Data) throws -> Data {
            try P256.KeyAgreement.PrivateKey(rawRepresentation: handle)
                .sharedSecretFromKeyAgreement(with: P256.KeyAgreement.PublicKey(x963Representation: publicKey))
                .withUnsafeBytes { Data($0) }
        }

        func decrypt(_ ciphertext: Data, tag: Data, key: Data, nonce: Data, authenticating header: Data) throws -> Data
        {
            let box = try AES.GCM.SealedBox(nonce: AES.GCM.Nonce(data: nonce), ciphertext: ciphertext, tag: tag)
            return try AES.GCM.open(box, using: SymmetricKey(data: key), authenticating: header)
        }

        func hmacSHA256(_ message: Data, key: Data) -> Data {
            Data(HMAC<SHA256>.authenticationCode(for: message, using: SymmetricKey(data: key)))
        }
    }
#endif
