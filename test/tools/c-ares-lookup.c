// c-ares-lookup SERVER SUFFIX...
// Looks up each line of standard input on one channel, whose query cache is on by default, and prints its addresses or
// the error. The first line of output is the version of c-ares.
#include <ares.h>
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

static void print_result(void *unused, int status, int timeouts, struct ares_addrinfo *result) {
  if (status != ARES_SUCCESS) printf("%s", ares_strerror(status));
  for (struct ares_addrinfo_node *node = result ? result->nodes : NULL; node; node = node->ai_next) {
    char text[INET6_ADDRSTRLEN];
    void *address = node->ai_family == AF_INET ? (void *)&((struct sockaddr_in *)node->ai_addr)->sin_addr
                                               : (void *)&((struct sockaddr_in6 *)node->ai_addr)->sin6_addr;
    printf("%s%s", inet_ntop(node->ai_family, address, text, sizeof text), node->ai_next ? " " : "");
  }
  printf("\n");
  ares_freeaddrinfo(result);
}

int main(int argc, char **argv) {
  struct ares_options options = {
      .domains = argv + 2, .ndomains = argc - 2, .ndots = 5, .lookups = "b", .resolvconf_path = "/dev/null"};
  int given = ARES_OPT_DOMAINS | ARES_OPT_NDOTS | ARES_OPT_LOOKUPS | ARES_OPT_RESOLVCONF | ARES_OPT_EVENT_THREAD;
  ares_channel_t *channel;
  ares_library_init(ARES_LIB_INIT_ALL);
  if (argc < 2 || ares_init_options(&channel, &options, given) != ARES_SUCCESS) return 1;
  if (ares_set_servers_ports_csv(channel, argv[1]) != ARES_SUCCESS) return 1;

  setlinebuf(stdout);
  puts(ares_version(NULL));
  // Sorting would connect a socket to each address.
  struct ares_addrinfo_hints hints = {.ai_family = AF_UNSPEC, .ai_flags = ARES_AI_NOSORT};
  for (char name[256]; fgets(name, sizeof name, stdin);) {
    name[strcspn(name, "\n")] = 0;
    ares_getaddrinfo(channel, name, NULL, &hints, print_result, NULL);
    ares_queue_wait_empty(channel, -1);
  }
  ares_destroy(channel);
  return 0;
}
