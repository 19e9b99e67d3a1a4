package client

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tandem-mq/tandem/core"
)

// parseAddresses returns the distinct URLs in a comma-separated list. An address without a scheme takes the scheme
// of the one before it, so that "https://a,b" never sends the token to b unencrypted.
func parseAddresses(list string) (servers []string, err error) {
	if strings.ContainsAny(list, "@?#") {
		// These parts of a URL often hold a secret, so the error does not quote the address.
		return nil, core.Errorf(Invalid,
			"a server's HTTP address has no user, query or fragment; write it as %s, and give a token on its own",
			DefaultServer)
	}
	scheme := "http"
	for _, given := range splitAddresses(list) {
		address := strings.TrimSpace(given)
		if !strings.Contains(address, "://") {
			address = scheme + "://" + address
		}
		parsed, err := url.Parse(address)
		if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
			return nil, core.Errorf(Invalid,
				"%s is not a server's HTTP address; write it as %s", core.Quote(given), DefaultServer)
		}
		scheme = parsed.Scheme
		if server := strings.TrimRight(parsed.String(), "/"); !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers, nil
}

// splitAddresses splits a list at its commas. A comma inside a URL's path (a proxy's prefix, say) is part of that
// path, unless a scheme follows it.
func splitAddresses(list string) (addresses []string) {
	for part := range strings.SplitSeq(list, ",") {
		if last := len(addresses) - 1; last >= 0 && hasPath(addresses[last]) && !strings.Contains(part, "://") {
			addresses[last] += "," + part
		} else {
			addresses = append(addresses, part)
		}
	}
	return addresses
}

func hasPath(address string) bool {
	withoutScheme := strings.Replace(address, "://", "", 1)
	return strings.Contains(strings.TrimRight(withoutScheme, "/ "), "/")
}
