# Pi-hole for the LAN and dnsweir for the cluster's nodes, on one host. docs/pi-hole.md has the steps.
# Both need port 53, so the host needs two addresses. Put them in a file .env beside this one:
#
#   PIHOLE_ADDRESS=192.168.1.2
#   SHIM_ADDRESS=192.168.1.3
#   PIHOLE_PASSWORD=...
#
# Then set search, relay and cluster-cidr in config.yaml, and run: docker compose up -d
# dnsweir's page is at http://SHIM_ADDRESS:9253/, with any user name and Pi-hole's password, or SHIM_PASSWORD if set.
name: dnsweir

services:
  dnsweir:
    build: ../..
    # These flags replace the same keys of config.yaml, since Pi-hole has another address on this network.
    command:
      - serve
      - --config
      - /etc/dnsweir/config.yaml
      - --listen=0.0.0.0:5300
      - --upstream=172.30.53.2
      # Pi-hole then logs each node, and not the shim.
      - --client-subnet=172.30.53.2
      - --admin=0.0.0.0:9253
    environment:
      DNSWEIR_ADMIN_TOKEN: ${SHIM_PASSWORD:-${PIHOLE_PASSWORD}}
    ports:
      - ${SHIM_ADDRESS:?the address that the nodes will use as their nameserver}:53:5300/udp
      - ${SHIM_ADDRESS}:53:5300/tcp
      - ${SHIM_ADDRESS}:9253:9253/tcp
    volumes:
      - ./config.yaml:/etc/dnsweir/config.yaml:ro
    networks:
      dns:
        ipv4_address: 172.30.53.3
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9253/ready').then((r) => process.exit(r.ok ? 0 : 1))"]
      interval: 30s
      timeout: 5s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  pihole:
    image: pihole/pihole:latest
    environment:
      FTLCONF_webserver_api_password: ${PIHOLE_PASSWORD:?a password for the web interface}
      # Behind Docker's bridge, the LAN does not count as local.
      FTLCONF_dns_listeningMode: ALL
      # Keeps the addresses that client-subnet passes to Pi-hole from going further.
      FTLCONF_misc_dnsmasq_lines: strip-subnet
    ports:
      - ${PIHOLE_ADDRESS:?the address that the LAN uses as its nameserver}:53:53/udp
      - ${PIHOLE_ADDRESS}:53:53/tcp
      - ${PIHOLE_ADDRESS}:80:80/tcp
    volumes:
      - pihole:/etc/pihole
    networks:
      dns:
        ipv4_address: 172.30.53.2
    restart: unless-stopped

networks:
  dns:
    ipam:
      config:
        - subnet: 172.30.53.0/24

volumes:
  pihole:
