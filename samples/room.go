package samples

import (
	"cmp"
	"fmt"
	"math"

	"github.com/bss/bss/series"
)

// Room describes a simulated shoebox room of 5 x 4 x 3 metres. The microphones are evenly spaced
// on a circle near its centre, and the sources on a larger concentric circle. If their counts
// are equal, source i is nearest to microphone i.
type Room struct {
	Sources       int     // default 2
	Microphones   int     // default Sources
	Rate          float64 // sample rate in Hz; default Rate
	Reverberation float64 // reverberation time (RT60) in seconds, by Eyring's formula; default 0.2
	Radius        float64 // radius of the microphone circle in metres; default 0.3
	Distance      float64 // source circle radius minus Radius, in metres; default 0.5
	Seed          uint64  // seeds the translation and rotation of the circles
}

type point [3]float64

var roomDimensions = point{5, 4, 3}

const speedOfSound = 343 // m/s

// Responses returns the room impulse responses in the layout that [Convolve] takes: a
// [microphones x taps] block for each source. They are computed by the image-source method of
// Allen and Berkley (1979), with unit gain at a distance of r.Distance.
func (r Room) Responses() ([]series.Block, error) {
	r = r.withDefaults()
	if err := r.validate(); err != nil {
		return nil, err
	}
	sources, microphones := r.computePositions()
	responses := make([]series.Block, len(sources))
	for s, source := range sources {
		responses[s] = r.computeResponses(source, microphones)
	}
	return responses, nil
}

func (r Room) withDefaults() Room {
	r.Sources = cmp.Or(r.Sources, 2)
	r.Microphones = cmp.Or(r.Microphones, r.Sources)
	r.Rate, r.Reverberation = cmp.Or(r.Rate, Rate), cmp.Or(r.Reverberation, 0.2)
	r.Radius, r.Distance = cmp.Or(r.Radius, 0.3), cmp.Or(r.Distance, 0.5)
	return r
}

func (r Room) computePositions() (sources, microphones []point) {
	rng := newRand(r.Seed, streamRoom)
	centre, rotation := point{2.3 + 0.4*rng.Float64(), 1.8 + 0.4*rng.Float64(), 1.3}, rng.Float64()
	computeCirclePoint := func(radius, revolutions float64) point {
		sin, cos := math.Sincos(2 * math.Pi * (rotation + revolutions))
		return point{centre[0] + radius*cos, centre[1] + radius*sin, centre[2]}
	}
	for s := range r.Sources {
		sources = append(sources, computeCirclePoint(r.Radius+r.Distance, (float64(s)+0.1*rng.Float64())/float64(r.Sources)))
	}
	for m := range r.Microphones {
		microphones = append(microphones, computeCirclePoint(r.Radius, float64(m)/float64(r.Microphones)))
	}
	return sources, microphones
}

// computeResponses returns the impulse responses [microphones x taps] of one source.
func (r Room) computeResponses(source point, microphones []point) series.Block {
	const maxDirectDelaySeconds = 0.01 // bounds the direct-path delay
	h := series.NewBlock(len(microphones), int((r.Reverberation+maxDirectDelaySeconds)*r.Rate))
	for m, microphone := range microphones {
		r.addImageSources(h.Row(m), source, microphone)
	}
	return h
}

func (r Room) validate() error {
	for _, field := range []struct {
		name                      string
		value, minValue, maxValue float64
	}{
		{"number of sources", float64(r.Sources), 1, 16},
		{"number of microphones", float64(r.Microphones), 1, 32},
		{"rate", r.Rate, 1000, 192000},
		{"reverberation time", r.Reverberation, 0.01, 1},
		{"radius", r.Radius, 0.001, 1.5},
		{"distance", r.Distance, 0.05, 1.75 - r.Radius},
	} {
		if !(field.value >= field.minValue && field.value <= field.maxValue) {
			return fmt.Errorf("the room's %s is %g: it must be from %g to %g", field.name, field.value, field.minValue, field.maxValue)
		}
	}
	return nil
}

// addImageSources adds to h an impulse for each image source whose delay is less than len(h).
func (r Room) addImageSources(h []float32, source, microphone point) {
	width, depth, height := roomDimensions[0], roomDimensions[1], roomDimensions[2]
	meanFreePath := 2 * width * depth * height / (width*depth + width*height + depth*height)
	// A negative reflection coefficient prevents DC build-up in the dense late reflections.
	reflection := -math.Pow(1e-3, meanFreePath/(speedOfSound*r.Reverberation))
	maxDistance := speedOfSound * float64(len(h)) / r.Rate
	type imageSource struct{ squaredDistance, gain float64 }
	var images [3][]imageSource
	for axis, length := range roomDimensions {
		for n := -int(maxDistance/length) - 1; n <= int(maxDistance/length)+1; n++ {
			offset := float64(n)*length + source[axis]
			if n%2 != 0 {
				offset = float64(n+1)*length - source[axis]
			}
			offset -= microphone[axis]
			images[axis] = append(images[axis], imageSource{offset * offset, math.Pow(reflection, math.Abs(float64(n)))})
		}
	}
	for _, x := range images[0] {
		for _, y := range images[1] {
			for _, z := range images[2] {
				distance := math.Sqrt(x.squaredDistance + y.squaredDistance + z.squaredDistance)
				if t := int(distance/speedOfSound*r.Rate + 0.5); t < len(h) {
					h[t] += float32(x.gain * y.gain * z.gain * r.Distance / distance)
				}
			}
		}
	}
}
