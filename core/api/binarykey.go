package api

import "github.com/tandem-mq/tandem/core"

// KeyBase64 names a key in base64, in JSON and in a query. It is how a key that is not UTF-8 is given.
const KeyBase64 = "key_base64"

// resolveKey decodes a request's "key_base64" into its Key, so that nothing after the binding needs to know of both.
func resolveKey(request any) error {
	var key, encoded **string
	switch r := request.(type) {
	case *ReadRequest:
		key, encoded = &r.Key, &r.KeyBase64
	case *LookupRequest:
		key, encoded = &r.Key, &r.KeyBase64
	case *SubscribeRequest:
		key, encoded = &r.Key, &r.KeyBase64
	}
	if encoded == nil || *encoded == nil {
		return nil
	}
	if *key != nil {
		return core.Errorf(core.Invalid, `"key" and %q are both given; keep one`, KeyBase64)
	}

	decoded, err := decodeBase64([]byte(**encoded))
	if err != nil {
		return core.AsError(err).In(KeyBase64)
	}
	*key = new(string(decoded))
	*encoded = nil
	return nil
}
