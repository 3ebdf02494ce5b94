#!/bin/bash
# setup.sh WORK: install the generators under WORK and prepare each sample's run folder.
# Needs micromamba and g++. A sample that is already prepared is left alone.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
mkdir -p "$1" && cd "$1" && work=$PWD

for package in pythia8=8.312 herwig=7.3.0 sherpa=2.2.16; do
  folder=${package:0:6}
  [ -d "$folder" ] || micromamba create -y -q -p "$work/$folder" -c conda-forge "$package"
done
sherpa_flags=(-O2 -std=c++11 -shared -fPIC -w "-I$work/sherpa/include/SHERPA-MC")
[ -f features ] || g++ -O3 -march=native -fassociative-math -fno-signed-zeros -fno-trapping-math \
  -std=c++17 "$here/features.cc" -o features -Ipythia/include -Lpythia/lib -lpythia8 \
  "-Wl,-rpath,$work/pythia/lib"
[ -f libTChan.so ] || g++ "${sherpa_flags[@]}" "$here/top_one_loop.cc" -o libTChan.so
[ -f libFinalState.so ] || g++ -O2 -std=c++14 -shared -fPIC -w -Iherwig/include \
  "$here/final_state.cc" -o libFinalState.so
export LHAPDF_DATA_PATH=$work/pdfs LD_LIBRARY_PATH=$work

# conda-forge's Herwig lacks its default PDF sets, so it borrows Pythia's and Sherpa's.
if [ ! -f herwig.rpo ]; then
  lo=NNPDF31_lo_as_0130 nlo=NNPDF30_nlo_as_0118
  mkdir -p pdfs/$lo
  cp "$here/cards/$lo.info" pythia/share/Pythia8/pdfdata/${lo}_0000.dat pdfs/$lo
  cp -r sherpa/share/SHERPA-MC/$nlo herwig/share/LHAPDF/{lhapdf.conf,pdfsets.index} pdfs
  cp -rT herwig/share/Herwig/defaults herwig_defaults
  sed -i "s/CT14lo/$lo/; s/CT14nlo/$nlo/" herwig_defaults/PDF.in
  (cd herwig_defaults && ../herwig/bin/Herwig init --repo="$work/herwig.rpo")
fi

prepare_pythia() { cp "$here/cards/$1.cmnd" card.cmnd; }
prepare_herwig() {
  sed "s|HERWIG_PREFIX|$work/herwig|" "$here/cards/herwig_common.in" >herwig_common.in
  cp "$here/cards/$1.in" card.in
  "$work/herwig/bin/Herwig" read --repo="$work/herwig.rpo" card.in
}
prepare_sherpa() {
  cp "$here/cards/$1.dat" Run.dat
  # The underlying-event grid takes two minutes and is the same for every sample.
  if [ "$1" != sherpa_qcd ]; then cp ../sherpa_qcd/{MIG_*.db,MPI_Cross_Sections.dat} .; fi
  if [ "$1" = top_nlo ]; then
    # The first run stops once Amegic has written its sources.
    "$work/sherpa/bin/Sherpa" EVENTS=0 || true
    mkdir -p Process/Amegic/lib
    (
      cd Process/Amegic
      g++ "${sherpa_flags[@]}" P2_2/2_2*/*.C -o lib/libProc_P2_2.so
      g++ "${sherpa_flags[@]}" P2_2/fsrchannels2/*.C -o lib/libProc_fsrchannels2.so
    )
  fi
  "$work/sherpa/bin/Sherpa" EVENTS=1 EVENT_OUTPUT=None
}

for sample in {pythia,herwig,sherpa}_{qcd,w} top_lo w_jets top_nlo; do
  [ ! -f "runs/$sample/ready" ] || continue
  case $sample in pythia* | herwig*) generator=${sample%_*} ;; *) generator=sherpa ;; esac
  echo "Preparing $sample"
  rm -rf "runs/$sample" && mkdir -p "runs/$sample"
  (cd "runs/$sample" && "prepare_$generator" "$sample") >"runs/$sample/setup.log" 2>&1
  touch "runs/$sample/ready"
done
