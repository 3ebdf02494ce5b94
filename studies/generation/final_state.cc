// A Herwig analysis that writes the final particles alone, as the HepMC2 lines that features.cc
// reads. Converting the whole event record would take a quarter of Herwig's time.
#include <ThePEG/EventRecord/Event.h>
#include <ThePEG/EventRecord/Particle.h>
#include <ThePEG/Handlers/AnalysisHandler.h>
#include <ThePEG/Utilities/DescribeClass.h>

#include <cstdio>

using namespace ThePEG;

class FinalState : public AnalysisHandler {
  std::FILE* output = nullptr;

  IBPtr clone() const override { return new_ptr(*this); }
  IBPtr fullclone() const override { return clone(); }
  void doinitrun() override { output = std::fopen("events.hepmc", "w"); }
  void dofinish() override { std::fclose(output); }

  void analyze(tEventPtr event, long, int loop, int state) override {
    if (loop > 0 || state != 0 || !event) return;
    std::fprintf(output, "E 0 0 0 0 0 0 0 0 0 0 0 1 %g\n", event->weight());
    for (const auto& particle : event->getFinalState()) {
      const auto& p = particle->momentum();
      std::fprintf(output, "P 0 %ld %.9g %.9g %.9g %.9g 0 1\n", particle->id(), p.x() / GeV,
                   p.y() / GeV, p.z() / GeV, p.e() / GeV);
    }
  }

 public:
  static void Init() {}
};

DescribeNoPIOClass<FinalState, AnalysisHandler> description("FinalState", "libFinalState.so");
