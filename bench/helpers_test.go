//go:build linux

package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheStandInReadsAWholeUpload(t *testing.T) {
	body, reply := strings.NewReader(upload()), httptest.NewRecorder()
	standIn().ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/session/a/se/file", body))
	if reply.Code != http.StatusOK || body.Len() > 0 {
		t.Errorf("answered %d with %d bytes unread", reply.Code, body.Len())
	}
}
