#include <openssl/bn.h>
#include <openssl/crypto.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <openssl/x509.h>

// Swift cannot call variadic functions.
static inline EVP_PKEY *shim_generate_ec(const char *curve) { return EVP_PKEY_Q_keygen(NULL, NULL, "EC", curve); }
static inline EVP_PKEY *shim_generate_rsa(size_t bits) { return EVP_PKEY_Q_keygen(NULL, NULL, "RSA", bits); }
static inline void shim_free(void *pointer) { OPENSSL_free(pointer); }

// Nor can it use the macros that make parameters. NULL on failure.
static inline EVP_MAC_CTX *shim_new_hmac_sha256(void) {
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *context = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    OSSL_PARAM digest[] = {OSSL_PARAM_utf8_string("digest", "SHA256", 6), OSSL_PARAM_END};
    if (context && EVP_MAC_CTX_set_params(context, digest)) return context;
    EVP_MAC_CTX_free(context);
    return NULL;
}

// OpenSSL 3's EVP calls allocate twice for each hash, which costs as much as hashing a token.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
static inline int shim_sha256(const void *bytes, size_t count, void *digest) {
    SHA256_CTX state;
    return SHA256_Init(&state) && SHA256_Update(&state, bytes, count) && SHA256_Final(digest, &state);
}
#pragma clang diagnostic pop
