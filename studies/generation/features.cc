// Turn events into rows of float32 features, appended to a file as they come.
//
//   features jets OUTPUT CARD SEED COUNT   run Pythia; one row for each large-radius jet
//   features jets OUTPUT EVENTS.hepmc      the same rows from a HepMC2 stream
//   features top  OUTPUT EVENTS.hepmc      one row for each event with a muon and two jets
//
// A row starts with the number of its event, so that the jets of one event can be kept together.
#include <Pythia8/FJcore.h>
#include <Pythia8/Pythia.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

using fjcore::ClusterSequence;
using fjcore::JetDefinition;
using fjcore::PseudoJet;
using Row = std::vector<float>;

struct Event {
  std::vector<PseudoJet> visible;  // user_index holds the particle's PDG code
  std::vector<double> weights;
  std::vector<std::string> weight_names;

  void add(int code, double px, double py, double pz, double energy) {
    const int kind = std::abs(code);
    PseudoJet particle(px, py, pz, energy);
    if (kind == 12 || kind == 14 || kind == 16 || std::abs(particle.eta()) > 5) return;
    particle.set_user_index(code);
    visible.push_back(particle);
  }
};

// N-subjettiness with beta = 1 about exclusive kt axes, up to a factor common to all N.
double subjettiness(const std::vector<PseudoJet>& parts, const std::vector<PseudoJet>& axes) {
  double sum = 0;
  for (const auto& part : parts) {
    double nearest = INFINITY;
    for (const auto& axis : axes) nearest = std::min(nearest, part.delta_R(axis));
    sum += part.pt() * nearest;
  }
  return sum;
}

// The normalised energy correlation functions e2 and e3.
std::pair<double, double> correlations(const std::vector<PseudoJet>& parts, int beta) {
  const size_t n = parts.size();
  std::vector<float> share(n), angle(n * n);
  double total = 0, e2 = 0, e3 = 0;
  for (const auto& part : parts) total += part.pt();
  for (size_t i = 0; i < n; ++i) {
    share[i] = parts[i].pt() / total;
    for (size_t j = 0; j < i; ++j) {
      const double squared = parts[i].squared_distance(parts[j]);
      angle[i * n + j] = beta == 2 ? squared : std::sqrt(squared);
    }
  }
  for (size_t i = 0; i < n; ++i)
    for (size_t j = 0; j < i; ++j) {
      float third = 0;
      for (size_t k = 0; k < j; ++k) third += share[k] * angle[i * n + k] * angle[j * n + k];
      const double pair = share[i] * share[j] * angle[i * n + j];
      e2 += pair;
      e3 += pair * third;
    }
  return {e2, e3};
}

// Rank in pT, weight, mass, pT, tau21, then C2 and D2 for beta = 1 and 2.
std::vector<Row> jet_rows(const Event& event) {
  const ClusterSequence clustering(event.visible, JetDefinition(fjcore::antikt_algorithm, 1.2));
  const auto jets = fjcore::sorted_by_pt(clustering.inclusive_jets(250));
  std::vector<Row> rows;
  for (size_t rank = 0; rank < std::min<size_t>(jets.size(), 2); ++rank) {
    const auto parts = jets[rank].constituents();
    if (std::abs(jets[rank].eta()) > 2.5 || parts.size() < 3) continue;
    const ClusterSequence kt(parts, JetDefinition(fjcore::kt_algorithm, 10));
    const double tau21 =
        subjettiness(parts, kt.exclusive_jets(2)) / subjettiness(parts, kt.exclusive_jets(1));
    Row row{float(rank), float(event.weights[0]), float(jets[rank].m()), float(jets[rank].pt()),
            float(tau21)};
    for (int beta : {1, 2}) {
      const auto [e2, e3] = correlations(parts, beta);
      row.insert(row.end(), {float(e3 / (e2 * e2)), float(e3 / (e2 * e2 * e2))});
    }
    rows.push_back(row);
  }
  return rows;
}

bool is_isolated_muon(const PseudoJet& muon, const Event& event) {
  if (std::abs(muon.user_index()) != 13 || muon.pt() < 10 || std::abs(muon.eta()) > 2.4)
    return false;
  double around = -muon.pt();
  for (const auto& other : event.visible)
    if (other.pt() > 0.5 && muon.delta_R(other) < 0.5) around += other.pt();
  return around < 0.25 * muon.pt();
}

// The muon's pT, eta and phi; pT, eta, phi and mass of two jets; HT; the weight; then the weight at
// each factorization scale.
std::vector<Row> top_rows(const Event& event) {
  std::vector<PseudoJet> muons, rest;
  for (const auto& particle : event.visible)
    (is_isolated_muon(particle, event) ? muons : rest).push_back(particle);
  if (muons.empty()) return {};
  const ClusterSequence clustering(rest, JetDefinition(fjcore::antikt_algorithm, 0.5));
  const auto jets = fjcore::sorted_by_pt(clustering.inclusive_jets(20));
  if (jets.size() < 2) return {};
  const PseudoJet muon = fjcore::sorted_by_pt(muons)[0];
  Row row{float(muon.pt()), float(muon.eta()), float(muon.phi_std())};
  for (const auto& jet : {jets[0], jets[1]})
    row.insert(row.end(), {float(jet.pt()), float(jet.eta()), float(jet.phi_std()), float(jet.m())});
  double ht = 0;
  for (const auto& jet : jets) ht += jet.pt();
  row.insert(row.end(), {float(ht), float(event.weights[0])});
  for (size_t i = 0; i < event.weight_names.size(); ++i)
    if (event.weight_names[i].rfind("\"MUR", 0) == 0) row.push_back(event.weights[i]);
  return {row};
}

template <class Consumer>
void read_hepmc(const char* path, Consumer consume) {
  std::ifstream stream(path);
  Event event;
  for (std::string line; std::getline(stream, line);) {
    char* cursor = line.data() + 1;
    const auto next = [&] { return std::strtod(cursor, &cursor); };
    const auto skip = [&](int fields) {
      while (fields--) cursor = std::strchr(cursor + 1, ' ');
    };
    if (line[0] == 'E') {
      if (!event.visible.empty()) consume(event);
      event = Event();
      skip(10);
      skip(int(next()));  // random states
      for (int count = next(); count--;) event.weights.push_back(next());
    } else if (line[0] == 'N') {
      next();
      std::istringstream names(cursor);
      for (std::string name; names >> name;) event.weight_names.push_back(name);
    } else if (line[0] == 'P') {
      skip(1);
      const int code = next();
      char* momentum = cursor;
      skip(5);
      if (next() != 1) continue;
      cursor = momentum;
      const double px = next(), py = next(), pz = next(), energy = next();
      event.add(code, px, py, pz, energy);
    }
  }
}

template <class Consumer>
void run_pythia(const char* card, const std::string& seed, long events, Consumer consume) {
  Pythia8::Pythia pythia;
  pythia.readFile(card);
  pythia.readString("Random:setSeed = on");
  pythia.readString("Random:seed = " + seed);
  if (!pythia.init()) std::exit(1);
  while (events--) {
    if (!pythia.next()) continue;
    Event event;
    event.weights = {1};
    for (const auto& particle : pythia.event)
      if (particle.isFinal())
        event.add(particle.id(), particle.px(), particle.py(), particle.pz(), particle.e());
    consume(event);
  }
}

int main(int count, char** arguments) {
  const auto rows_of = std::string(arguments[1]) == "jets" ? jet_rows : top_rows;
  std::FILE* output = std::fopen(arguments[2], "wb");
  float number = 0;
  const auto write = [&](const Event& event) {
    ++number;
    for (Row row : rows_of(event)) {
      row.insert(row.begin(), number);
      std::fwrite(row.data(), sizeof(float), row.size(), output);
    }
    std::fflush(output);
  };
  if (count == 6)
    run_pythia(arguments[3], arguments[4], std::atol(arguments[5]), write);
  else
    read_hepmc(arguments[3], write);
}
