/* A BIO over a Wire. OpenSSL's own memory BIO would copy its input, and never shrinks. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tls.h"

static int wire_read(BIO *bio, char *bytes, size_t most, size_t *count) {
  Wire *wire = BIO_get_data(bio);
  BIO_clear_retry_flags(bio);
  *count = most < wire->input_size ? most : wire->input_size;
  if (*count == 0) {
    BIO_set_retry_read(bio);
    return 0;
  }
  memcpy(bytes, wire->input, *count);
  wire->input += *count;
  wire->input_size -= *count;
  return 1;
}

static int wire_write(BIO *bio, const char *bytes, size_t size, size_t *count) {
  Wire *wire = BIO_get_data(bio);
  char *grown = realloc(wire->output, wire->output_size + size);
  if (grown == NULL) return 0;
  memcpy(grown + wire->output_size, bytes, size);
  wire->output = grown;
  wire->output_size += size;
  *count = size;
  return 1;
}

static long wire_control(BIO *bio, int command, long number, void *pointer) {
  (void)bio, (void)number, (void)pointer;
  return command == BIO_CTRL_FLUSH;
}

/* Every state in the process shares this, which is why the module is never unloaded. */
static BIO_METHOD *wire_method;

static BIO_METHOD *new_wire_method(void) {
  BIO_METHOD *method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "microtask");
  if (method == NULL) return NULL;
  BIO_meth_set_read_ex(method, wire_read);
  BIO_meth_set_write_ex(method, wire_write);
  BIO_meth_set_ctrl(method, wire_control);
  return method;
}

/* If there is no memory for the method, the next session tries again. */
BIO *wire_new_bio(Wire *wire) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  if (wire_method == NULL) wire_method = new_wire_method();
  const BIO_METHOD *method = wire_method;
  pthread_mutex_unlock(&lock);
  BIO *bio = method != NULL ? BIO_new(method) : NULL;
  if (bio != NULL) BIO_set_data(bio, wire);
  return bio;
}

void wire_take_output(lua_State *L, Wire *wire) {
  if (wire->output == NULL) {
    lua_pushnil(L);
    return;
  }
  lua_pushlstring(L, wire->output, wire->output_size);
  free(wire->output);
  wire->output = NULL;
  wire->output_size = 0;
}
