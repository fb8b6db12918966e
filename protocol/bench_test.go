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

// The client and the driver here share the grid's process, so they do almost
// nothing but read and write a socket.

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

// startGridBefore returns the URL of a grid whose one slot is the driver at url.
func startGridBefore(b *testing.B, url string) string {
	slots, err := driver.Relay(driver.RelayConfig{URL: url, Stereotype: protocol.Capabilities{"browserName": "canned"}})
	if err != nil {
		b.Fatal(err)
	}
	return gridtest.New(b, gridtest.WithSlots(slots)).URL
}

// repeater opens a session at url. It returns a function that sends one command,
// given as "METHOD /path body".
func repeater(b *testing.B, url string, client protocol.Dialect, line string) func() {
	host := strings.TrimPrefix(url, "http://")
	conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", host)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = conn.Close() })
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
	request := message(method, "/session/s"+path, body)
	return func() { send(request) }
}

// compareCPU reports the grid's own CPU time for a command, with and without
// translation: the process's, less that of the same command with no grid. The three
// take turns in short batches, so that a change in the machine's speed touches each.
func compareCPU(b *testing.B, noGrid, untranslated, translated func()) {
	const batch = 200
	var spent [3]time.Duration
	for b.Loop() {
		for i, send := range []func(){noGrid, untranslated, translated} {
			before := processTime()
			for range batch {
				send()
			}
			spent[i] += processTime() - before
		}
	}
	without, with := float64(spent[1]-spent[0]), float64(spent[2]-spent[0])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(without/float64(b.N*batch), "untranslated-cpu-ns")
	b.ReportMetric(with/float64(b.N*batch), "translated-cpu-ns")
	b.ReportMetric(with/without, "times")
}

func BenchmarkCommandThroughGrid(b *testing.B) {
	const element, legacyElement = `{"` + w3cKey + `":"e"}`, `{"ELEMENT":"e"}`
	for _, c := range []struct{ name, w3c, legacy, value, legacyValue string }{
		{"title", "GET /title", "GET /title", `"A title"`, `"A title"`},
		{"find", `POST /element {"using":"css selector","value":"#a"}`, `POST /element {"using":"id","value":"a"}`, element, legacyElement},
		{"click", "POST /element/e/click {}", "POST /element/e/click {}", "null", "null"},
		{"type", `POST /element/e/value {"text":"abc"}`, `POST /element/e/value {"value":["a","b","c"]}`, "null", "null"},
		{"attribute", "GET /element/e/attribute/value", "GET /element/e/attribute/value", `"abc"`, `"abc"`},
		{
			"script", `POST /execute/sync {"script":"return arguments","args":[` + element + `]}`,
			`POST /execute {"script":"return arguments","args":[` + legacyElement + `]}`, "[" + element + "]", "[" + legacyElement + "]",
		},
	} {
		compare := func(b *testing.B, client protocol.Dialect, line, driverURL string) {
			w3cDriver := startCannedDriver(b, protocol.W3C, c.value)
			compareCPU(b, repeater(b, w3cDriver, protocol.W3C, c.w3c),
				repeater(b, startGridBefore(b, w3cDriver), protocol.W3C, c.w3c),
				repeater(b, startGridBefore(b, driverURL), client, line))
		}
		b.Run(c.name+"/legacy-client", func(b *testing.B) {
			compare(b, protocol.JSONWire, c.legacy, startCannedDriver(b, protocol.W3C, c.value))
		})
		b.Run(c.name+"/legacy-driver", func(b *testing.B) {
			compare(b, protocol.W3C, c.w3c, startCannedDriver(b, protocol.JSONWire, c.legacyValue))
		})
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
				url := startCannedDriver(b, c.driver, `"`+strings.Repeat("iVBO", mib<<18)+`"`)
				send := repeater(b, startGridBefore(b, url), c.client, "GET /screenshot")
				b.SetBytes(int64(mib) << 20)
				b.ReportAllocs()
				before := processTime()
				for b.Loop() {
					send()
				}
				b.ReportMetric(float64(processTime()-before)/float64(b.N), "cpu-ns/op")
			})
		}
	}
}
