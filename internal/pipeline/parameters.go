package pipeline

import (
	"errors"

	"github.com/bss/bss/internal/separator"
	"github.com/bss/bss/internal/separator/auxiva"
	"github.com/bss/bss/internal/separator/bleed"
	"github.com/bss/bss/internal/separator/cacgmm"
	"github.com/bss/bss/internal/separator/instantaneous"
)

// Parameters is the stored form of a separator: the sections of model.json that the methods own.
type Parameters struct {
	Matrix  *instantaneous.Matrix `json:"-"`
	Filters *auxiva.Model         `json:"room,omitempty"`
	Bleed   *bleed.Model          `json:"bleed,omitempty"` // follows Filters, if there are any
	Masks   *cacgmm.Model         `json:"masks,omitempty"`
	Delays  []int                 `json:"delays,omitempty"`
	// Unchanged lists the channels that are outputs as they are.
	Unchanged []int `json:"unchanged,omitempty"`
	Exponent  int   `json:"exponent,omitempty"` // see separator.Scaled
}

// ParametersOf returns the stored form of s.
func ParametersOf(s separator.Separator) (p Parameters) {
	switch s := s.(type) {
	case separator.Scaled:
		p = ParametersOf(s.Separator)
		p.Exponent = s.Exponent
	case separator.Delayed:
		p = ParametersOf(s.Separator)
		p.Delays = s.Delays
	case bleed.Bypass:
		p = ParametersOf(s.Inner)
		p.Unchanged = s.Channels
	case *instantaneous.Matrix:
		p.Matrix = s
	case *auxiva.Model:
		p.Filters = s
	case bleed.Separator:
		p.Filters, p.Bleed = s.Filters, s.Suppressor
	case *cacgmm.Model:
		p.Masks = s
	}
	return p
}

// Separator returns the separator that p stores, validated for channelCount channels.
func (p Parameters) Separator(channelCount int) (separator.Separator, error) {
	var s separator.Separator
	switch hasFilters := p.Filters != nil || p.Bleed != nil || p.Unchanged != nil; {
	case p.Matrix != nil && (hasFilters || p.Masks != nil || p.Delays != nil || p.Exponent != 0):
		return nil, errors.New("the model has matrices beside its filters, masks or delays")
	case p.Masks != nil && hasFilters:
		return nil, errors.New("masks cannot be combined with filters or bleed removal")
	case p.Matrix != nil:
		s = p.Matrix
	case p.Masks != nil:
		s = p.Masks
	case p.Bleed != nil:
		s = bleed.Separator{Filters: p.Filters, Suppressor: p.Bleed}
	case p.Filters != nil:
		s = p.Filters
	case p.Unchanged == nil:
		return nil, errors.New("the model has no unmixing matrix, filters or masks")
	}
	s = separator.WithExponent(separator.WithDelays(bleed.WithBypass(s, p.Unchanged), p.Delays), p.Exponent)
	return s, s.Validate(channelCount)
}
