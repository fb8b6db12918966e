package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wdgrid/grid/internal/proctest"
	"github.com/wdgrid/grid/internal/wdtest"
)

// writeCertificate returns a file with a self-signed certificate for 127.0.0.1 and its key.
func writeCertificate(t *testing.T) string {
	public, private, keyErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, encodingErr := x509.MarshalPKCS8PrivateKey(private)
	path := filepath.Join(t.TempDir(), "grid.pem")
	data := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	if err := errors.Join(keyErr, certificateErr, encodingErr, os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestNodeAndOperatorReachAHubOverMutualTLS(t *testing.T) {
	file := writeCertificate(t)
	flags := []string{"--https-certificate", file, "--https-private-key", file, "--https-client-ca", file, "--tls-ca", file}
	hub := proctest.Start(t, append([]string{"hub"}, flags...)...)
	_, driver := serveFake(t)
	node := proctest.Start(t, slices.Concat([]string{"node", "--hub", hub.URL}, flags, proctest.Relay(driver, 1))...)
	if !strings.HasPrefix(node.URL, "https://") {
		t.Errorf("the node is at %s", node.URL)
	}
	status := []string{"status", hub.URL, "--tls-ca", file}
	wdtest.Eventually(t, "the node has joined", func() bool {
		return strings.Contains(command(t, append(status, "--tls-client-certificate", file, "--tls-client-private-key", file)...), node.URL)
	})
	if out, err := exec.Command(proctest.Binary(t), status...).CombinedOutput(); err == nil {
		t.Errorf("a caller with no certificate got:\n%s", out)
	}
}
