package protocol_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/wdgrid/grid/protocol"
)

func TestRedactedHidesSecretsAtAnyDepth(t *testing.T) {
	for in, want := range map[string]string{
		`{"a:b":{"list":[{"Access_Key":"x","name":"kept"}]}}`:    `{"a:b":{"list":[{"Access_Key":"[redacted]","name":"kept"}]}}`,
		`{"proxy":{"socksPassword":"x"}}`:                        `{"proxy":{"socksPassword":"[redacted]"}}`,
		`{"a:secrets":{"any":"x"},"a:api-key":1}`:                `{"a:api-key":"[redacted]","a:secrets":"[redacted]"}`,
		`{"a:url":"https://u:p@ss/#1@host/path"}`:                `{"a:url":"https://[redacted]@host/path"}`,
		`{"a:url":"https://token@host"}`:                         `{"a:url":"https://[redacted]@host"}`,
		`{"proxy":{"httpProxy":"u:p@host:3128"}}`:                `{"proxy":{"httpProxy":"[redacted]@host:3128"}}`,
		`{"a:args":["--api-key=x","--url=ws://h/?a=1&token=x"]}`: `{"a:args":["--api-key=[redacted]","--url=ws://h/?a=1&token=[redacted]"]}`,
		`{"a:app":"` + strings.Repeat("A", 5000) + `"}`:          `{"a:app":"[5000 bytes]"}`,
		`{"a:useToken":true,"se:name":"mail a@b.example"}`:       `{"a:useToken":true,"se:name":"mail a@b.example"}`,
	} {
		var caps, before protocol.Capabilities
		if err := caps.UnmarshalJSON([]byte(in)); err != nil {
			t.Fatal(err)
		}
		before, _ = caps.Normalize()
		if got := caps.Redacted().String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if diff := cmp.Diff(before, caps); diff != "" {
			t.Errorf("the original changed: %s", diff)
		}
	}
}
