// For tests: a dynamic module whose filter sets the request header that has its name to its configuration.

#include <stdlib.h>
#include <string.h>

#define ON(event) envoy_dynamic_module_on_##event
#define IGNORE(event) int ON(http_filter_##event)(void) { return 0; }

typedef struct { const char *start; size_t length; } text;
typedef struct { text name, value; } header;

extern int envoy_dynamic_module_callback_http_set_header(void *envoy, int type, text name, text value);

static text copy(text lent) {
  return (text){memcpy(malloc(lent.length + 1), lent.start, lent.length), lent.length};
}

const char *ON(program_init)(void) { return "v0.1.0"; }

header *ON(http_filter_config_new)(void *envoy, text name, text config) {
  header *own = malloc(sizeof(header));
  *own = (header){copy(name), copy(config)};
  return own;
}

header *ON(http_filter_new)(header *config, void *envoy) { return config; }

int ON(http_filter_request_headers)(void *envoy, header *own) {
  envoy_dynamic_module_callback_http_set_header(envoy, 0, own->name, own->value);
  return 0;
}

IGNORE(config_destroy) IGNORE(config_scheduled) IGNORE(destroy) IGNORE(local_reply) IGNORE(scheduled)
IGNORE(request_body) IGNORE(request_trailers) IGNORE(stream_complete)
IGNORE(response_headers) IGNORE(response_body) IGNORE(response_trailers)
IGNORE(downstream_above_write_buffer_high_watermark) IGNORE(downstream_below_write_buffer_low_watermark)
IGNORE(http_callout_done) IGNORE(http_stream_headers) IGNORE(http_stream_data) IGNORE(http_stream_trailers)
IGNORE(http_stream_complete) IGNORE(http_stream_reset)
