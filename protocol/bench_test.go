//go:build unix

package protocol_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/wdgrid/grid/driver"
	"github.com/wdgrid/grid/gridtest"
	"github.com/wdgrid/grid/protocol"
)

// The client and the driver here do almost nothing but read and write a socket, so
// that the process's time is mostly the grid's.

// readMessage discards one HTTP message. It returns the length of its body.
func readMessage(r *bufio.Reader, startLine *[]byte) (length int, err error) {
	for first := true; ; first = false {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return 0, err
		}
		if first {
			*startLine = append((*startLine)[:0], line...)
		} else if value, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			length, _ = strconv.Atoi(string(bytes.TrimSpace(value)))
		} else if bytes.HasPrefix(line, []byte("Transfer-Encoding")) {
			length = -1
		} else if len(line) == len("\r\n") {
			break
		}
	}
	if length >= 0 {
		return r.Discard(length)
	}
	n, err := io.Copy(io.Discard, httputil.NewChunkedReader(r))
	if err == nil {
		_, err = r.ReadSlice('\n')
	}
	return int(n), err
}

// startCannedDriver answers every command with one value, and returns its URL.
func startCannedDriver(b *testing.B, dialect protocol.Dialect, value string) string {
	message := func(value string) []byte {
		_, body := envelope(dialect, value)
		return fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	}
	result, created := message(value), message(`{}`)
	if dialect == protocol.W3C {
		created = message(`{"sessionId":"s","capabilities":{}}`)
	}
	listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	serve := func(conn net.Conn) error {
		defer conn.Close()
		var line []byte
		for r := bufio.NewReader(conn); ; {
			if _, err := readMessage(r, &line); err != nil {
				return err
			}
			reply := result
			if bytes.HasPrefix(line, []byte("POST /session ")) || bytes.HasPrefix(line, []byte("DELETE")) {
				reply = created
			}
			if _, err := conn.Write(reply); err != nil {
				return err
			}
		}
	}
	var serving errgroup.Group
	serving.Go(func() error {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return err
			}
			serving.Go(func() error { return serve(conn) })
		}
	})
	b.Cleanup(func() { _, _ = listener.Close(), serving.Wait() })
	return "http://" + listener.Addr().String()
}

func processTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// throughGrid repeats a command, given as "METHOD /path body", to which the driver answers value.
func throughGrid(b *testing.B, client, driverDialect protocol.Dialect, line, value string) {
	slots, err := driver.Relay(driver.RelayConfig{
		URL: startCannedDriver(b, driverDialect, value), Stereotype: protocol.Capabilities{"browserName": "canned"},
	})
	if err != nil {
		b.Fatal(err)
	}
	host := strings.TrimPrefix(gridtest.New(b, gridtest.WithSlots(slots)).URL, "http://")
	conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", host)
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close()
	message := func(method, path, body string) []byte {
		return fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
			method, path, host, len(body), body)
	}
	r, status := bufio.NewReaderSize(conn, 64<<10), []byte{}
	send := func(request []byte) {
		if _, err := conn.Write(request); err != nil {
			b.Fatal(err)
		}
		if length, err := readMessage(r, &status); err != nil || !bytes.HasPrefix(status, []byte("HTTP/1.1 200")) {
			b.Fatalf("got %s with %d bytes: %v", status, length, err)
		}
	}
	handshakes := map[protocol.Dialect]string{protocol.W3C: `{"capabilities":{}}`, protocol.JSONWire: `{"desiredCapabilities":{}}`}
	send(message(http.MethodPost, "/session", handshakes[client]))

	method, rest, _ := strings.Cut(line, " ")
	path, body, _ := strings.Cut(rest, " ")
	request, before := message(method, "/session/s"+path, body), processTime()
	b.ReportAllocs()
	for b.Loop() {
		send(request)
	}
	b.ReportMetric(float64(processTime()-before)/float64(b.N), "cpu-ns/op")
}

func BenchmarkCommandThroughGrid(b *testing.B) {
	const element, legacyElement = `{"` + w3cKey + `":"e"}`, `{"ELEMENT":"e"}`
	for _, c := range []struct{ name, w3c, legacy, value, legacyValue string }{
		{"title", "GET /title", "GET /title", `"A title"`, `"A title"`},
		{"find", `POST /element {"using":"css selector","value":"#a"}`, `POST /element {"using":"id","value":"a"}`, element, legacyElement},
		{
			"script", `POST /execute/sync {"script":"return arguments","args":[` + element + `]}`,
			`POST /execute {"script":"return arguments","args":[` + legacyElement + `]}`, "[" + element + "]", "[" + legacyElement + "]",
		},
	} {
		b.Run(c.name+"/untranslated", func(b *testing.B) { throughGrid(b, protocol.W3C, protocol.W3C, c.w3c, c.value) })
		b.Run(c.name+"/legacy-client", func(b *testing.B) { throughGrid(b, protocol.JSONWire, protocol.W3C, c.legacy, c.value) })
		b.Run(c.name+"/legacy-driver", func(b *testing.B) { throughGrid(b, protocol.W3C, protocol.JSONWire, c.w3c, c.legacyValue) })
	}
}

func BenchmarkScreenshotThroughGrid(b *testing.B) {
	for _, c := range []struct {
		name           string
		client, driver protocol.Dialect
	}{
		{"untranslated", protocol.W3C, protocol.W3C},
		{"legacy-client", protocol.JSONWire, protocol.W3C},
		{"legacy-driver", protocol.W3C, protocol.JSONWire},
	} {
		for _, mib := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%dMiB", c.name, mib), func(b *testing.B) {
				b.SetBytes(int64(mib) << 20)
				throughGrid(b, c.client, c.driver, "GET /screenshot", `"`+strings.Repeat("iVBO", mib<<18)+`"`)
			})
		}
	}
}
