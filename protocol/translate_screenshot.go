package protocol

import (
	"bytes"
	"encoding/json"
	"image"
	"image/png"
	"math"
)

// pageBoxScript brings an element into view, and measures it from the top window.
const pageBoxScript = `var e = arguments[0], w = window;
e.scrollIntoView(false);
var r = e.getBoundingClientRect(), x = r.left, y = r.top;
for (; w.frameElement; w = w.parent) {
	var frame = w.frameElement.getBoundingClientRect();
	x += frame.left + w.frameElement.clientLeft;
	y += frame.top + w.frameElement.clientTop;
}
return w !== w.top ? null : {
	box: {x: x, y: y, width: r.width, height: r.height}, scroll: {x: w.pageXOffset, y: w.pageYOffset},
	view: {width: w.innerWidth, height: w.innerHeight}, scale: w.devicePixelRatio || 1
};`

type pageBox struct {
	Box    rect
	Scroll point
	View   size
	Scale  float64
}

func elementScreenshot(x *exchange) (json.RawMessage, error) {
	if value, err := x.forward(); !isMissing(err) {
		return value, err
	}
	page, err := as[*pageBox](x.script(pageBoxScript, x.element()))
	if err != nil {
		return nil, err
	}
	if page == nil {
		return nil, ErrUnsupportedOperation.Errorf("a JSON Wire driver cannot picture an element in a frame of another origin")
	}
	whole, err := as[[]byte](x.call("GET /screenshot", nil))
	if err != nil {
		return nil, err
	}
	return encoded(page.crop(whole))
}

func (p *pageBox) crop(screenshot []byte) ([]byte, error) {
	const maxPixels = 64 << 20
	if config, err := png.DecodeConfig(bytes.NewReader(screenshot)); err != nil || int64(config.Width)*int64(config.Height) > maxPixels {
		return nil, ErrUnableToCaptureScreen.Errorf("the driver's screenshot is not a PNG of at most %d megapixels", maxPixels>>20)
	}
	whole, err := png.Decode(bytes.NewReader(screenshot))
	if err != nil {
		return nil, ErrUnableToCaptureScreen.Errorf("the driver's screenshot is damaged: %v", err)
	}
	at, bounds := p.Box.point, whole.Bounds()
	scaled := func(length float64) int { return pixels(math.Round(length * p.Scale)) }
	// PhantomJS and the first Firefox driver picture the whole page, not the viewport.
	if bounds.Dy() > scaled(p.View.Height+1) || bounds.Dx() > scaled(p.View.Width+1) {
		at = point{at.X + p.Scroll.X, at.Y + p.Scroll.Y}
	}
	area := image.Rect(scaled(at.X), scaled(at.Y), scaled(at.X+p.Box.Width), scaled(at.Y+p.Box.Height)).Intersect(bounds)
	cropper, ok := whole.(interface {
		SubImage(image.Rectangle) image.Image
	})
	if !ok || area.Empty() {
		return nil, ErrUnableToCaptureScreen.Errorf("no part of the element is in the screenshot")
	}
	var out bytes.Buffer
	err = png.Encode(&out, cropper.SubImage(area))
	return out.Bytes(), err
}
