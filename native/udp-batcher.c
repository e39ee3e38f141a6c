// A UDP batcher is one proxy's UDP sockets. Datagrams cross to and from JavaScript in batches, through memory that both
// share, so that no JavaScript object is made for any of them.
#include "sockets.h"

#include <stdlib.h>
#include <time.h>
#include <uv.h>

enum {
  BATCH = 64,
  // Batches read from one socket before the others get their turn.
  BATCHES_A_TURN = 8,
  // From a batch of this size on, it pays to take a listener out of epoll while it is served.
  BUSY = BATCH / 2,
  // Holds a burst of some thousand queries while the process is busy or throttled.
  RECEIVE_BUFFER = 2 << 20,
  // The length given for a datagram that was larger than its slot.
  CUT = -1,
};

// One datagram of a batch. src/net/native-datagrams.ts has the same layout.
typedef struct {
  peer_t peer;
  int32_t length, offset, fd, error, unused;
} slot_t;

typedef struct {
  slot_t in[BATCH], out[BATCH];
} slots_t;

typedef struct {
  _Alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
} control_t;

typedef struct {
  struct mmsghdr messages[BATCH];
  struct iovec vectors[BATCH];
  address_t addresses[BATCH];
  control_t controls[BATCH];
} batch_t;

typedef struct batcher batcher_t;

typedef struct {
  uv_poll_t poll;
  batcher_t *batcher;
  int fd, family;
  bool connected, closed;
} socket_t;

enum { SLOTS, INBOX, OUTBOX, TIME, CALLBACK, BATCHER_ARGUMENTS };

struct batcher {
  napi_env env;
  napi_ref held[BATCHER_ARGUMENTS];
  napi_async_cleanup_hook_handle cleanup;
  slots_t *slots;
  uint8_t *outbox;
  size_t outbox_size;
  double *time;
  // Indexed by descriptor.
  socket_t **sockets;
  int capacity;
  // Sockets that libuv has not let go of. The batcher is freed once there is none and JavaScript has dropped it.
  int handles;
  bool destroyed, collected;
  batch_t in, out;
};

static void free_if_unused(batcher_t *batcher) {
  if (!batcher->destroyed || batcher->handles > 0) return;
  if (batcher->cleanup) napi_remove_async_cleanup_hook(batcher->cleanup);
  batcher->cleanup = NULL;
  if (!batcher->collected) return;
  free(batcher->sockets);
  free(batcher);
}

static void on_closed(uv_handle_t *handle) {
  batcher_t *batcher = ((socket_t *)handle)->batcher;
  free(handle);
  batcher->handles--;
  free_if_unused(batcher);
}

static socket_t *find(batcher_t *batcher, int fd) {
  return fd >= 0 && fd < batcher->capacity ? batcher->sockets[fd] : NULL;
}

static void close_socket(socket_t *socket) {
  if (!socket) return;
  socket->closed = true;
  socket->batcher->sockets[socket->fd] = NULL;
  uv_close((uv_handle_t *)&socket->poll, on_closed);
  close(socket->fd);
}

static void destroy(batcher_t *batcher) {
  if (!batcher->destroyed) {
    for (int fd = 0; fd < batcher->capacity; fd++) close_socket(batcher->sockets[fd]);
    for (int i = 0; i < BATCHER_ARGUMENTS; i++) napi_delete_reference(batcher->env, batcher->held[i]);
  }
  batcher->destroyed = true;
  free_if_unused(batcher);
}

// Hands over `count` datagrams, or -errno.
static void deliver(batcher_t *batcher, int fd, int count) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  *batcher->time = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
  napi_env env = batcher->env;
  napi_handle_scope scope;
  if (napi_open_handle_scope(env, &scope) != napi_ok) return;
  napi_value callback, error, args[] = {make_int(env, fd), make_int(env, count)};
  bool threw = false;
  napi_get_reference_value(env, batcher->held[CALLBACK], &callback);
  if (napi_make_callback(env, NULL, callback, callback, 2, args, NULL) != napi_ok) napi_is_exception_pending(env, &threw);
  if (threw && napi_get_and_clear_last_exception(env, &error) == napi_ok) napi_fatal_exception(env, error);
  napi_close_handle_scope(env, scope);
}

static void read_local(struct msghdr *header, peer_t *peer) {
  for (struct cmsghdr *control = CMSG_FIRSTHDR(header); control; control = CMSG_NXTHDR(header, control)) {
    if (control->cmsg_level == IPPROTO_IP && control->cmsg_type == IP_PKTINFO) {
      struct in_pktinfo *info = (void *)CMSG_DATA(control);
      map_v4(info->ipi_spec_dst, &peer->local);
      peer->interface = info->ipi_ifindex;
    } else if (control->cmsg_level == IPPROTO_IPV6 && control->cmsg_type == IPV6_PKTINFO) {
      struct in6_pktinfo *info = (void *)CMSG_DATA(control);
      peer->local = info->ipi6_addr;
      peer->interface = info->ipi6_ifindex;
    }
  }
}

static void write_local(struct msghdr *header, control_t *room, const peer_t *peer, int family) {
  size_t size = family == AF_INET ? sizeof(struct in_pktinfo) : sizeof(struct in6_pktinfo);
  header->msg_control = memset(room, 0, sizeof *room);
  header->msg_controllen = CMSG_SPACE(size);
  struct cmsghdr *control = CMSG_FIRSTHDR(header);
  int link = IN6_IS_ADDR_LINKLOCAL(&peer->local) ? peer->interface : 0;
  control->cmsg_len = CMSG_LEN(size);
  control->cmsg_level = family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6;
  control->cmsg_type = family == AF_INET ? IP_PKTINFO : IPV6_PKTINFO;
  if (family == AF_INET) ((struct in_pktinfo *)CMSG_DATA(control))->ipi_spec_dst.s_addr = peer->local.s6_addr32[3];
  else *(struct in6_pktinfo *)CMSG_DATA(control) = (struct in6_pktinfo){peer->local, link};
}

// Fills the slots, and returns how many, or -errno.
static int read_batch(batcher_t *batcher, int fd) {
  int count = recvmmsg(fd, batcher->in.messages, BATCH, 0, NULL);
  if (count < 0) return errno == EAGAIN || errno == EINTR ? 0 : -errno;
  for (int i = 0; i < count; i++) {
    struct msghdr *header = &batcher->in.messages[i].msg_hdr;
    slot_t *slot = &batcher->slots->in[i];
    to_peer(&batcher->in.addresses[i], &slot->peer);
    read_local(header, &slot->peer);
    slot->length = header->msg_flags & MSG_TRUNC ? CUT : (int32_t)batcher->in.messages[i].msg_len;
    header->msg_namelen = sizeof(address_t);
    header->msg_controllen = sizeof(control_t);
  }
  return count;
}

static void on_readable(uv_poll_t *poll, int status, int events) {
  (void)events;
  socket_t *socket = (socket_t *)poll;
  // libuv stops watching a socket that has an error to report, as one has after an ICMP message.
  bool watched = status >= 0;
  // A listener is read again after a batch: queries that came meanwhile then cost no turn of the event loop. After a
  // lone query there seldom are any.
  int enough = socket->connected ? BATCH : 2;
  for (int turn = 0, count = BATCH; turn < BATCHES_A_TURN && count >= enough && !socket->closed; turn++) {
    count = read_batch(socket->batcher, socket->fd);
    // The kernel calls on a socket's watchers for every datagram that comes or goes.
    if (count >= BUSY && watched && !socket->connected) watched = uv_poll_stop(poll) != 0;
    if (count != 0) deliver(socket->batcher, socket->fd, count);
  }
  if (!watched && !socket->closed) uv_poll_start(poll, UV_READABLE, on_readable);
}

// Takes over the descriptor. Returns it, or -errno.
static int watch(batcher_t *batcher, int fd, int family, bool connected) {
  if (fd >= batcher->capacity) {
    int capacity = 2 * fd + 1;
    socket_t **sockets = realloc(batcher->sockets, capacity * sizeof *sockets);
    if (!sockets) return fail_socket(fd);
    memset(sockets + batcher->capacity, 0, (capacity - batcher->capacity) * sizeof *sockets);
    batcher->sockets = sockets;
    batcher->capacity = capacity;
  }
  socket_t *socket = malloc(sizeof *socket);
  if (!socket) return fail_socket(fd);
  *socket = (socket_t){.batcher = batcher, .fd = fd, .family = family, .connected = connected};
  uv_loop_t *loop;
  int error = napi_get_uv_event_loop(batcher->env, &loop) == napi_ok ? uv_poll_init(loop, &socket->poll, fd) : -EINVAL;
  if (error) {
    free(socket);
    errno = -error;
    return fail_socket(fd);
  }
  batcher->handles++;
  batcher->sockets[fd] = socket;
  uv_poll_start(&socket->poll, UV_READABLE, on_readable);
  return fd;
}

// Tells a batcher from any other object that wraps a pointer.
static const napi_type_tag BATCHER_TAG = {0x646e737765697221, 0x7564706261746368};

// The batcher of a method call, or NULL with an error thrown. It is found through `this`, which keeps it alive.
static batcher_t *get_batcher(napi_env env, napi_callback_info info, size_t count, napi_value *args) {
  napi_value self;
  bool tagged = false;
  batcher_t *batcher = NULL;
  if (napi_get_cb_info(env, info, &count, args, &self, NULL) != napi_ok) return NULL;
  napi_check_object_type_tag(env, self, &BATCHER_TAG, &tagged);
  if (!tagged || napi_unwrap(env, self, (void **)&batcher) != napi_ok) {
    return napi_throw_type_error(env, NULL, "a batcher's method was called on something else"), NULL;
  }
  return batcher->destroyed ? (napi_throw_error(env, NULL, "the batcher is destroyed"), NULL) : batcher;
}

// listen(peer, options): fd
static napi_value batcher_listen(napi_env env, napi_callback_info info) {
  napi_value args[2];
  int32_t options;
  batcher_t *batcher = get_batcher(env, info, 2, args);
  const peer_t *at = batcher && get_int(env, args[1], &options) ? get_memory(env, args[0], sizeof *at, NULL) : NULL;
  if (!at) return NULL;
  int fd = bind_socket(at, SOCK_DGRAM, options), family = family_of(at);
  if (fd < 0) return make_int(env, fd);
  if (set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER) < 0) set_option(fd, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER);
  // On a wildcard, the kernel has to say which address was asked.
  bool wildcard = family == AF_INET ? at->address.s6_addr32[3] == INADDR_ANY : IN6_IS_ADDR_UNSPECIFIED(&at->address);
  int report = wildcard || options & REPORT_LINK;
  if (family == AF_INET) set_option(fd, IPPROTO_IP, IP_PKTINFO, report);
  else set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, report);
  return make_int(env, watch(batcher, fd, family, false));
}

// connect(peer): fd. The kernel picks a random port, and lets through only what that peer sends.
static napi_value batcher_connect(napi_env env, napi_callback_info info) {
  napi_value arg;
  batcher_t *batcher = get_batcher(env, info, 1, &arg);
  const peer_t *to = batcher ? get_memory(env, arg, sizeof *to, NULL) : NULL;
  if (!to) return NULL;
  address_t address;
  int family = family_of(to), fd = socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return make_int(env, -errno);
  if (connect(fd, &address.any, to_address(to, family, &address)) < 0) return make_int(env, fail_socket(fd));
  return make_int(env, watch(batcher, fd, family, true));
}

// Sends the socket's datagrams among slots `first` up to `count`, and marks them done. Returns how many failed.
static int send_all(batcher_t *batcher, socket_t *socket, int first, int count, bool *done) {
  batch_t *out = &batcher->out;
  slot_t *slots[BATCH];
  int size = 0, failed = 0;
  for (int i = first; i < count; i++) {
    slot_t *slot = &batcher->slots->out[i];
    if (slot->fd != socket->fd) continue;
    done[i] = true;
    if (slot->offset < 0 || slot->length < 0 || (size_t)slot->offset + slot->length > batcher->outbox_size) continue;
    out->vectors[size] = (struct iovec){batcher->outbox + slot->offset, slot->length};
    struct msghdr *header = &out->messages[size].msg_hdr;
    *header = (struct msghdr){.msg_iov = &out->vectors[size], .msg_iovlen = 1};
    if (!socket->connected) {
      header->msg_name = &out->addresses[size];
      header->msg_namelen = to_address(&slot->peer, socket->family, &out->addresses[size]);
      if (!IN6_IS_ADDR_UNSPECIFIED(&slot->peer.local)) write_local(header, &out->controls[size], &slot->peer, socket->family);
    }
    slots[size++] = slot;
  }
  for (int at = 0; at < size;) {
    int sent = sendmmsg(socket->fd, out->messages + at, size - at, 0);
    if (sent > 0) at += sent;
    else if (errno != EINTR) slots[at++]->error = -errno, failed++;
  }
  return failed;
}

// send(count): how many failed, each with its slot's `error` set
static napi_value batcher_send(napi_env env, napi_callback_info info) {
  napi_value arg;
  int32_t count, failed = 0;
  batcher_t *batcher = get_batcher(env, info, 1, &arg);
  if (!batcher || !get_int(env, arg, &count)) return NULL;
  if (count > BATCH) count = BATCH;
  bool done[BATCH] = {false};
  for (int i = 0; i < count; i++) {
    socket_t *socket = done[i] ? NULL : find(batcher, batcher->slots->out[i].fd);
    if (socket) failed += send_all(batcher, socket, i, count, done);
  }
  return make_int(env, failed);
}

// close(fd)
static napi_value batcher_close(napi_env env, napi_callback_info info) {
  napi_value arg;
  int32_t fd;
  batcher_t *batcher = get_batcher(env, info, 1, &arg);
  if (batcher && get_int(env, arg, &fd)) close_socket(find(batcher, fd));
  return NULL;
}

// destroy()
static napi_value batcher_destroy(napi_env env, napi_callback_info info) {
  batcher_t *batcher = get_batcher(env, info, 0, NULL);
  if (batcher) destroy(batcher);
  return NULL;
}

// The thread is ending. Its sockets must close, or the kernel would go on giving them a share of the queries.
static void on_cleanup(napi_async_cleanup_hook_handle handle, void *batcher) {
  (void)handle;
  destroy(batcher);
}

static void on_collected(napi_env env, void *batcher, void *hint) {
  (void)env, (void)hint;
  ((batcher_t *)batcher)->collected = true;
  destroy(batcher);
}

// createUdpBatcher(slots, inbox, outbox, time, callback): an object with the methods above
napi_value create_udp_batcher(napi_env env, napi_callback_info info) {
  napi_value args[BATCHER_ARGUMENTS], object;
  size_t inbox_size, outbox_size;
  if (!get_arguments(env, info, BATCHER_ARGUMENTS, args)) return NULL;
  slots_t *slots = get_memory(env, args[SLOTS], sizeof *slots, NULL);
  uint8_t *inbox = slots ? get_memory(env, args[INBOX], BATCH, &inbox_size) : NULL;
  uint8_t *outbox = inbox ? get_memory(env, args[OUTBOX], 1, &outbox_size) : NULL;
  double *time = outbox ? get_memory(env, args[TIME], sizeof *time, NULL) : NULL;
  if (!time || napi_create_object(env, &object) != napi_ok) return NULL;
  batcher_t *batcher = malloc(sizeof *batcher);
  if (!batcher) return napi_throw_error(env, NULL, "out of memory"), NULL;
  *batcher = (batcher_t){.env = env, .slots = slots, .outbox = outbox, .outbox_size = outbox_size, .time = time};
  for (int i = 0; i < BATCH; i++) {
    batcher->in.vectors[i] = (struct iovec){inbox + i * (inbox_size / BATCH), inbox_size / BATCH};
    batcher->in.messages[i].msg_hdr = (struct msghdr){
        .msg_name = &batcher->in.addresses[i],
        .msg_namelen = sizeof(address_t),
        .msg_iov = &batcher->in.vectors[i],
        .msg_iovlen = 1,
        .msg_control = &batcher->in.controls[i],
        .msg_controllen = sizeof(control_t),
    };
  }
  for (int i = 0; i < BATCHER_ARGUMENTS; i++) napi_create_reference(env, args[i], 1, &batcher->held[i]);
  napi_type_tag_object(env, object, &BATCHER_TAG);
  napi_wrap(env, object, batcher, on_collected, NULL, NULL);
  napi_add_async_cleanup_hook(env, on_cleanup, batcher, &batcher->cleanup);
  add_function(env, object, "listen", batcher_listen);
  add_function(env, object, "connect", batcher_connect);
  add_function(env, object, "send", batcher_send);
  add_function(env, object, "close", batcher_close);
  add_function(env, object, "destroy", batcher_destroy);
  return object;
}
