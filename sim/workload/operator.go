package workload

// The feats of the operator, whom the simulator plays itself, since it has no HTTP.
const (
	OperatorAnswers Feat = "operator-answers"
	// PartialAnswers left out what could not be asked, and LostQuorumsNamed gave that as the cause.
	PartialAnswers   Feat = "partial-answers"
	LostQuorumsNamed Feat = "lost-quorums-named"
)

var operatorFeats = []Feat{OperatorAnswers, PartialAnswers, LostQuorumsNamed}
