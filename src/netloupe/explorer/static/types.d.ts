// The types that most scripts name, so that none has to import them.

type Child = import("netloupe/dom").Child;
type Children = import("netloupe/dom").Children;
type Context = import("netloupe/main").Context;
type Layer = import("netloupe/network").Layer;
type Params = import("netloupe/request").Params;
type Row = import("netloupe/timeline").Row;
type Scale = import("netloupe/colour").Scale;
type Sequence = import("netloupe/recurrent").Sequence;
type Session = import("netloupe/main").Session;
type Tensor = import("netloupe/request").Tensor;
