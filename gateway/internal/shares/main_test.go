package shares_test

import (
	"testing"

	"github.com/tandem-mq/tandem/core/seedtest"
)

func TestMain(m *testing.M) { seedtest.Main(m, 6, 120) }
