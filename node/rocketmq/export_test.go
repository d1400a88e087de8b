package rocketmq

import (
	"maps"
	"slices"

	"tercet/node/remoting"
)

func ServedCodes() []remoting.Code { return slices.Sorted(maps.Keys(apis)) }

const MaxFirstFrame = maxFirstFrame
