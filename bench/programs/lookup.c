// lookup NAME...
//
// Calls getaddrinfo for each name in turn, as an application does, and prints a line for each: the microseconds
// that it took, then the addresses.
#include <netdb.h>
#include <stdio.h>
#include <time.h>

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int argc, char **argv) {
  const struct addrinfo hints = {.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  for (int i = 1; i < argc; i++) {
    struct addrinfo *found = 0;
    double start = microseconds();
    int error = getaddrinfo(argv[i], 0, &hints, &found);
    printf("%.1f", microseconds() - start);
    for (struct addrinfo *one = error ? 0 : found; one; one = one->ai_next) {
      char text[NI_MAXHOST];
      if (!getnameinfo(one->ai_addr, one->ai_addrlen, text, sizeof text, 0, 0, NI_NUMERICHOST)) printf(" %s", text);
    }
    putchar('\n');
    if (!error) freeaddrinfo(found);
  }
  return 0;
}
