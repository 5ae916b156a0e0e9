#include <curl/curl.h>

// Swift cannot call variadic functions.
typedef size_t (*shim_sink)(char *, size_t, size_t, void *);
static inline void shim_set_text(CURL *easy, CURLoption option, const char *value) { curl_easy_setopt(easy, option, value); }
static inline void shim_set_number(CURL *easy, CURLoption option, long value) { curl_easy_setopt(easy, option, value); }
static inline void shim_set_pointer(CURL *easy, CURLoption option, const void *value) { curl_easy_setopt(easy, option, value); }
static inline void shim_set_sink(CURL *easy, CURLoption option, shim_sink value) { curl_easy_setopt(easy, option, value); }
static inline long shim_status(CURL *easy) {
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}
// Before 7.87 libcurl has no such option, and a transfer that times out waits for its name lookup.
static inline void shim_abandon_slow_lookups(CURL *easy) {
#if LIBCURL_VERSION_NUM >= 0x075700
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
}
static inline void shim_global_init(void) { curl_global_init(CURL_GLOBAL_DEFAULT); }
static inline void shim_keep_connections(CURLM *multi, long count) { curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, count); }
