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
static inline int shim_sha256_begin(SHA256_CTX *state) { return SHA256_Init(state); }
static inline int shim_sha256_add(SHA256_CTX *state, const void *bytes, size_t count) {
    return SHA256_Update(state, bytes, count);
}
static inline int shim_sha256_end(SHA256_CTX *state, void *digest) { return SHA256_Final(digest, state); }
#pragma clang diagnostic pop

// Keys by PKCS #11 URI.
#include <openssl/provider.h>
#include <openssl/store.h>
#include <openssl/ui.h>

static inline EVP_PKEY *shim_key_from_store(OSSL_LIB_CTX *library, const char *uri) {
    OSSL_STORE_CTX *store = OSSL_STORE_open_ex(uri, library, NULL, UI_null(), NULL, NULL, NULL, NULL);
    EVP_PKEY *key = NULL;
    if (!store) return NULL;
    for (OSSL_STORE_INFO *found; !key && (found = OSSL_STORE_load(store)); OSSL_STORE_INFO_free(found))
        key = OSSL_STORE_INFO_get_type(found) == OSSL_STORE_INFO_PUBKEY ? OSSL_STORE_INFO_get1_PUBKEY(found)
                                                                        : OSSL_STORE_INFO_get1_PKEY(found);
    OSSL_STORE_close(store);
    return key;
}

// Engines are deprecated, but Debian 12 and Ubuntu 22.04 have no PKCS #11 provider.
#if __has_include(<openssl/engine.h>) && !defined(OPENSSL_NO_ENGINE)
#include <openssl/engine.h>
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
static inline void *shim_pkcs11_engine(void) { return ENGINE_by_id("pkcs11"); }
static inline EVP_PKEY *shim_key_from_engine(void *engine, const char *uri, const char *pin) {
    if ((*pin && !ENGINE_ctrl_cmd_string(engine, "PIN", pin, 0)) || !ENGINE_init(engine)) return NULL;
    return ENGINE_load_private_key(engine, uri, (UI_METHOD *)UI_null(), NULL);
}
#pragma clang diagnostic pop
#else
static inline void *shim_pkcs11_engine(void) { return NULL; }
static inline EVP_PKEY *shim_key_from_engine(void *engine, const char *uri, const char *pin) { return NULL; }
#endif
